#include "shoal/engine/driven/lineage.h"

#include <random>

#include "shoal/engine/run_folder.h"
#include "shoal/io/checkpoint_folder.h"

namespace shoal {
namespace {

// Among a run's counters. The trainer's checkpoints have none, and a resume needs what only it saves.
constexpr const char* kMark = "save_mark";

std::optional<std::int64_t> mark_of(const RunState& state) {
  return state.counters.contains(kMark) ? std::optional(state.counters.at(kMark)) : std::nullopt;
}

std::int64_t new_mark() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::int64_t>()(entropy);
}

}  // namespace

void Lineage::descend_from(const CheckpointLoader& checkpoint) {
  if (const std::optional<std::int64_t> mark = mark_of(checkpoint.state())) {
    marks_.insert(*mark);
  }
}

std::filesystem::path Lineage::save(const std::filesystem::path& run_folder, Embeddings& embeddings,
                                    const Spellings& spellings, Index keep, RunState state,
                                    std::vector<DenseRecord> dense) {
  Communicator& ranks = embeddings.group().host();
  RunFolder folder(run_folder);
  std::int64_t mark = new_mark();
  ranks.broadcast(&mark, sizeof(mark), 0);
  on_first_rank(ranks, [&] {
    if (const auto points = folder.starting_points(true); !points.empty()) {
      const RunState latest = read_run_state(points.front());
      const std::optional<std::int64_t> its_mark = mark_of(latest);
      require(its_mark && marks_.contains(*its_mark),
              "{}: its latest checkpoint, of step {}, {}; choose another folder", run_folder.string(),
              latest.step, its_mark ? "is not one that these weights come from" : "was written by `train`");
    }
    folder.claim(true);
  });
  collectively(ranks, [&] { folder.require_shared(); });

  const Index step = state.step;
  state.counters[kMark] = mark;
  marks_.insert(mark);
  // Nothing trains meanwhile, so no row has to be set aside.
  Saver saver(embeddings, {.keep = keep, .memory_bytes = 0}, folder.checkpoints(), spellings,
              [&folder] { folder.ensure_locked(); });
  saver.start(std::move(state), std::move(dense), Saver::Kind::full);
  saver.finish();
  return checkpoint::step_folder(folder.checkpoints(), step);
}

}  // namespace shoal
