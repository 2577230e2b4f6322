#include "shoal/framework/replay.h"

#include "shoal/framework/profiler.h"

namespace shoal {

void Replayer::run(const Shape& shape, const std::function<void()>& step) {
  if (!device_.is_cuda()) {
    step();
    return;
  }
  // A replay would hide its parts. Held back, they follow each other as closely.
  if (const Profiler* profiler = Profiler::current()) {
    {
      const Span span(Span::Kind::held, "held back");
      profiler->gpu()->hold();
    }
    step();
    profiler->gpu()->release();
    return;
  }
  if (layout_version_ != device_.layout_version()) {
    layout_version_ = device_.layout_version();
    for (auto& entry : seen_) {
      entry.second.reset();
    }
  }
  // A server meets ever more shapes.
  constexpr std::size_t kMostShapes = 1024;
  if (seen_.size() >= kMostShapes && !seen_.contains(shape)) {
    seen_.clear();
  }
  const auto [entry, is_new] = seen_.try_emplace(shape);
  if (is_new) {
    step();
    return;
  }
  if (!entry->second) {
    entry->second = device_.record(step);
  }
  entry->second->replay();
}

}  // namespace shoal
