#include "shoal/engine/saver.h"

#include <algorithm>

#include "shoal/comm/lists.h"
#include "shoal/engine/early_stopping.h"
#include "shoal/framework/activity.h"
#include "shoal/framework/host_memory.h"
#include "shoal/io/checkpoint_folder.h"
#include "shoal/io/checkpoint_retention.h"

namespace shoal {
namespace {

constexpr const char* kSaving = "saving a checkpoint";

void await(const std::future<void>& part) {
  if (part.valid()) {
    const Waiting waiting("the writing of a checkpoint", Waiting::For::disk);
    part.wait();
  }
}

}  // namespace

Saver::Saver(Embeddings& embeddings, const Job::Checkpoints& settings, std::filesystem::path folder,
             const Spellings& spellings, std::function<void()> require_folder)
    : embeddings_(embeddings),
      ranks_(embeddings.group().host()),
      settings_(settings),
      folder_(std::move(folder)),
      spellings_(spellings),
      require_folder_(std::move(require_folder)),
      snapshot_(embeddings, settings.increments > 0) {}

Saver::~Saver() {
  snapshot_.cancel();
  await(part_);
}

Index Saver::memory_allowance() const {
  constexpr Index kLeast = Index{64} << 20;
  // The host of a GPU has memory that no table needs.
  const std::vector<Index>& nodes = embeddings_.group().nodes();
  const Index share =
      free_host_memory() / std::ranges::count(nodes, nodes[ranks_.rank()]) + snapshot_.sheltered_bytes();
  const Index spare = embeddings_.device().is_cuda() ? share / 4 : 0;
  return settings_.memory_bytes.value_or(std::max({kLeast, snapshot_.row_bytes() / 10, spare}));
}

void Saver::start(RunState state, std::vector<DenseRecord> dense, Kind kind) {
  ensure(!is_under_way(), "a save is still under way");
  const Activity activity(kSaving, Activity::Length::lengthy);
  collectively(ranks_, [&] {
    if (ranks_.rank() == 0) {
      require_folder_();
    }
    snapshot_.prepare(memory_allowance());
  });
  const bool may_be_increment =
      kind == Kind::quickest || (kind == Kind::in_turn && increments_ < settings_.increments);
  const bool is_increment = may_be_increment && base_ && base_->step < state.step &&
                            sum_over(ranks_, snapshot_.knows_changes() ? 0 : 1) == 0;
  const Saved starting{state.step, !is_increment};
  try {
    CheckpointContents contents{std::move(state), std::move(dense), {}, is_increment ? base_ : std::nullopt};
    collectively(ranks_, [&] {
      contents.tables = shards_of(embeddings_, snapshot_, is_increment, spellings_, contents.state);
    });
    writer_ = std::make_unique<checkpoint::Writer>(ranks_, folder_, std::move(contents));
    is_publishing_ = false;
    collectively(ranks_, [&] { part_ = std::async(std::launch::async, [this] { write_shard(); }); });
  } catch (const Error&) {
    give_up();
    throw;
  }
  started_ = starting;
  increments_ = is_increment ? increments_ + 1 : 0;
  if (sum_over(ranks_, snapshot_.lets_training_go_on() ? 0 : 1) > 0) {
    finish();
  }
}

void Saver::write_shard() {
  try {
    writer_->write_shard();
  } catch (...) {
    snapshot_.end_reading();
    throw;
  }
}

void Saver::publish() {
  writer_->write_manifest();
  require_folder_();
  checkpoint::publish_draft(folder_, writer_->step());
  if (settings_.keep == 0) {
    return;
  }
  try {
    checkpoint::keep_last(folder_, writer_->step(), settings_.keep, EarlyStopping::best_step_of);
  } catch (const Error& error) {
    fmt::print(stderr, "shoal: warning: checkpoints.keep: {}\n", error.what());
  }
}

bool Saver::is_busy() const {
  return part_.valid() && part_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

void Saver::await_part() const {
  await(part_);
}

void Saver::advance() {
  const Activity activity(kSaving, Activity::Length::lengthy);
  await(part_);
  try {
    collectively(ranks_, [&] {
      if (part_.valid()) {
        part_.get();
      }
    });
  } catch (const Error&) {
    give_up();
    throw;
  }
  if (std::exchange(is_publishing_, true)) {
    writer_.reset();
    published_ = started_;
    return;
  }
  snapshot_.rest();
  base_ = writer_->gather();
  if (ranks_.rank() == 0) {
    part_ = std::async(std::launch::async, [this] { publish(); });
  }
}

void Saver::finish() {
  while (is_under_way()) {
    advance();
  }
}

void Saver::expect_other_changes() {
  finish();
  base_.reset();
  started_ = {};
}

void Saver::give_up() {
  snapshot_.cancel();
  await(std::exchange(part_, {}));
  snapshot_.end_reading();
  writer_.reset();
  base_.reset();
  started_ = published_;
  if (ranks_.rank() != 0) {
    return;
  }
  try {
    require_folder_();
  } catch (const Error&) {
    return;  // The drafts are another job's now.
  }
  // The draft may be what filled the disk.
  checkpoint::remove_leftovers(folder_);
}

}  // namespace shoal
