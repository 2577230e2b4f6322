#include "shoal/framework/profiler.h"

#include <array>

#include "shoal/framework/device.h"
#include "shoal/framework/error.h"

namespace shoal {
namespace {

thread_local Profiler* profiler_of_thread = nullptr;

}  // namespace

const char* name_of(Span::Kind kind) {
  constexpr std::array kNames{"forward", "backward", "tables", "optimizer", "collective",
                              "held",    "step",     "input",  "wait"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Span::Span(Kind kind, std::string_view name) : profiler_(profiler_of_thread) {
  if (profiler_ != nullptr) {
    number_ = profiler_->open(kind, name);
  }
}

Span::~Span() {
  if (profiler_ != nullptr) {
    profiler_->close(number_);
  }
}

Span Span::continued() {
  Profiler* profiler = profiler_of_thread;
  if (profiler == nullptr || profiler->innermost_ < 0) {
    return {nullptr, 0};
  }
  const Profiler::Record outer = profiler->entries_[profiler->innermost_].record;
  if (outer.lane == Profiler::kHostLane) {
    return {nullptr, 0};
  }
  return {profiler, profiler->open(outer.kind, outer.name)};
}

Profiler::Profiler(Device& device)
    : device_(device),
      gpu_(device.is_cuda() ? make_gpu_timer(device) : nullptr),
      start_(std::chrono::steady_clock::now()) {
  profiler_of_thread = this;
}

Profiler::~Profiler() {
  profiler_of_thread = nullptr;
}

Profiler* Profiler::current() {
  return profiler_of_thread;
}

double Profiler::now() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

Index Profiler::open(Span::Kind kind, std::string_view name) {
  Entry entry{{kind, std::string(name)}, innermost_};
  if (gpu_) {
    gpu_->begin_range(fmt::format("{} ({})", name, name_of(kind)));
  }
  if (gpu_ && kind < Span::Kind::step) {
    entry.record.lane = static_cast<int>(device_.current_stream());
    entry.first_mark = gpu_->mark();
  }
  entry.record.begin = now();
  entries_.push_back(std::move(entry));
  return innermost_ = count_of(entries_) - 1;
}

void Profiler::close(Index number) {
  Entry& entry = entries_[number];
  entry.record.end = now();
  if (entry.record.lane != kHostLane) {
    entry.last_mark = gpu_->mark();
  }
  if (gpu_) {
    gpu_->end_range();
  }
  innermost_ = entry.parent;
}

std::vector<Profiler::Record> Profiler::records() {
  const std::vector<double> marks = gpu_ ? gpu_->read() : std::vector<double>();
  std::vector<Record> records;
  for (const Entry& entry : entries_) {
    Record& record = records.emplace_back(entry.record);
    if (record.lane != kHostLane) {
      record.begin = marks[entry.first_mark];
      record.end = marks[entry.last_mark];
    }
    record.own = record.end - record.begin;
    Index outer = entry.parent;
    while (outer >= 0 && records[outer].lane != record.lane) {
      outer = entries_[outer].parent;
    }
    if (outer >= 0) {
      records[outer].own -= record.own;
    }
  }
  std::erase_if(records, [](const Record& record) { return record.kind == Span::Kind::held; });
  return records;
}

#if !SHOAL_HAS_CUDA
std::unique_ptr<GpuTimer> make_gpu_timer(Device& /*device*/) {
  fail("{}", find_gpus().obstacle);
}
#endif

}  // namespace shoal
