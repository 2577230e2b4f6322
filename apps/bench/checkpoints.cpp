#include "shoal/bench/checkpoints.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>

#include "shoal/bench/table_training.h"
#include "shoal/bench/temporary_folder.h"
#include "shoal/bench/time_spread.h"
#include "shoal/comm/lists.h"
#include "shoal/engine/saver.h"
#include "shoal/io/durable_file.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr Index kGiB = Index{1} << 30;
constexpr Index kFileBytes = 2 * kGiB;
constexpr Index kPlainBlock = Index{4} << 20;
constexpr Index kRuns = 5;
constexpr Index kVectorBytes = TableTraining::kDim * sizeof(float);

TableTraining::Workload workload_of(Index rows, const Device& device) {
  TableTraining::Workload work =
      TableTraining::usual_workload(rows / TableTraining::kTables, device.is_cuda() ? 104'857 : 10'485);
  work.ids.batches = 1;
  work.ids.is_uniform = true;
  return work;
}

TableTraining::Workload filling_the_file(const Device& device) {
  return workload_of(kFileBytes / (kVectorBytes + Index{sizeof(IdEntry)}), device);
}

// Until the last rank is done.
double time_together(Context& context, const std::function<void()>& work) {
  barrier(context.ranks());
  return time_ms(context.device(), [&] {
    work();
    barrier(context.ranks());
  });
}

// What `dd bs=4M conv=fsync` does, with this rank's share of the bytes.
class PlainFile {
 public:
  PlainFile(Context& context, const std::string& folder)
      : path_(fs::path(folder) / fmt::format("plain-{}", context.ranks().rank())),
        blocks_(kFileBytes / kPlainBlock / context.ranks().size()),
        block_(kPlainBlock, '\0') {
    // Some disks make nothing of zeros.
    for (Index i = 0; i < kPlainBlock; ++i) {
      block_[i] = static_cast<char>(mix64(i));
    }
  }

  void write() const {
    AppendFile file(path_);
    for (Index block = 0; block < blocks_; ++block) {
      file.append(block_);
    }
    file.sync();
  }

  void read() {
    std::ifstream file(path_, std::ios::binary);
    for (Index block = 0; block < blocks_; ++block) {
      ensure(file.read(block_.data(), kPlainBlock).good(), "cannot read {}", path_.string());
    }
  }

 private:
  fs::path path_;
  Index blocks_;
  std::string block_;
};

void empty(Context& context, const std::string& folder) {
  on_first_rank(context.ranks(), [&] {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      fs::remove_all(entry);
    }
    sync_path(folder);
  });
}

void drop_from_page_cache(const std::string& folder) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    const int descriptor = ::open(entry.path().c_str(), O_RDONLY | O_CLOEXEC);
    ::posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
    ::close(descriptor);
  }
}

void save(Saver& saver) {
  saver.start({1}, {}, Saver::Kind::full);
  saver.finish();
}

BenchmarkResult beside_plain(Context& context, BenchmarkResult result, const std::vector<double>& plain) {
  result.floor_ms = TimeSpread(plain).median;
  result.peak_bytes = context.device().peak_bytes();
  result.details = {{"speed_over_plain", result.floor_ms / TimeSpread(result.milliseconds).median}};
  return result;
}

double milliseconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

struct Pause {
  double start_ms = 0;
  double longest_step_ms = 0;
  double whole_ms = 0;
  Index steps = 0;
  Index sheltered_bytes = 0;
};

// As the trainer does it.
Pause train_through_a_save(Context& context, TableTraining& training, Saver& saver) {
  Pause pause;
  pause.whole_ms = time_together(context, [&] {
    pause.start_ms =
        time_ms(context.device(), [&] { saver.start({training.step()}, {}, Saver::Kind::full); });
    while (saver.is_under_way()) {
      const auto start = std::chrono::steady_clock::now();
      training.take_steps(1);
      ++pause.steps;
      pause.sheltered_bytes = std::max(pause.sheltered_bytes, saver.snapshot().sheltered_bytes());
      if (sum_over(context.ranks(), saver.is_busy() ? 1 : 0) == 0) {
        saver.advance();
      }
      pause.longest_step_ms = std::max(pause.longest_step_ms, milliseconds_since(start));
    }
  });
  return pause;
}

}  // namespace

BenchmarkResult time_checkpoint_write(Context& context) {
  const TemporaryFolder folder(context.ranks());
  TableTraining training(context, filling_the_file(context.device()));
  const Spellings none;
  Saver saver(training.embeddings(), {}, folder.path(), none);
  const PlainFile file(context, folder.path());
  BenchmarkResult result;
  std::vector<double> plain;
  for (Index run = 0; run < kRuns; ++run) {
    empty(context, folder.path());
    plain.push_back(time_together(context, [&] { file.write(); }));
    empty(context, folder.path());
    result.milliseconds.push_back(time_together(context, [&] { save(saver); }));
  }
  on_first_rank(context.ranks(), [&] { CheckpointReader(find_checkpoint(folder.path())).verify(); });
  return beside_plain(context, result, plain);
}

BenchmarkResult time_checkpoint_read(Context& context) {
  const TemporaryFolder folder(context.ranks());
  TableTraining::Workload work = filling_the_file(context.device());
  {
    TableTraining training(context, work);
    const Spellings none;
    Saver saver(training.embeddings(), {}, folder.path(), none);
    save(saver);
  }
  PlainFile file(context, folder.path());
  file.write();
  const Index rows = std::exchange(work.first_rows, 0);
  BenchmarkResult result;
  std::vector<double> plain;
  for (Index run = 0; run < kRuns; ++run) {
    on_first_rank(context.ranks(), [&] { drop_from_page_cache(folder.path()); });
    plain.push_back(time_together(context, [&] { file.read(); }));
    TableTraining training(context, work);
    result.milliseconds.push_back(time_together(context, [&] {
      const CheckpointLoader checkpoint(context.ranks(), find_checkpoint(folder.path()));
      for (Lookup& lookup : training.embeddings().all()) {
        load_table(checkpoint, lookup, nullptr);
      }
    }));
    const Index loaded = sum_over(context.ranks(), training.embeddings().all().back().table().ids().size());
    ensure(loaded == rows, "{} rows were saved, and {} loaded", rows, loaded);
  }
  return beside_plain(context, result, plain);
}

BenchmarkResult time_checkpoint_pause(Context& context) {
  Device& device = context.device();
  const TemporaryFolder folder(context.ranks());
  TableTraining training(context, workload_of((device.is_cuda() ? 20 : 2) * kGiB / kVectorBytes, device));
  const Spellings none;
  Saver saver(training.embeddings(), {}, folder.path(), none);
  constexpr Index kSteps = 64;
  training.take_steps(kSteps);
  const double step_ms = time_together(context, [&] { training.take_steps(kSteps); }) / kSteps;

  // A run's first save also finds its memory.
  BenchmarkResult result;
  for (const std::string prefix : {"first_", ""}) {
    empty(context, folder.path());
    const Pause pause = train_through_a_save(context, training, saver);
    result.milliseconds = {pause.whole_ms - static_cast<double>(pause.steps) * step_ms};
    result.details.insert(result.details.end(), {{prefix + "lost_ms", result.milliseconds.front()},
                                                 {prefix + "start_ms", pause.start_ms},
                                                 {prefix + "longest_step_ms", pause.longest_step_ms},
                                                 {prefix + "save_ms", pause.whole_ms},
                                                 {prefix + "steps", pause.steps},
                                                 {prefix + "sheltered_bytes", pause.sheltered_bytes}});
  }
  result.details.emplace_back("step_ms", step_ms);
  result.peak_bytes = device.peak_bytes();
  return result;
}

}  // namespace shoal
