#include "shoal/engine/row_batches.h"

#include <fmt/format.h>

#include <algorithm>

#include "shoal/io/progress.h"

namespace shoal {
namespace {

RowPlan in_file_order(RowPlan plan) {
  plan.shuffle.reset();
  return plan;
}

std::string range_of(const std::vector<Index>& bytes) {
  const std::string least = describe_bytes(std::ranges::min(bytes));
  const std::string most = describe_bytes(std::ranges::max(bytes));
  return fmt::format("{}{}{}", least, least == most ? "" : " to " + most, bytes.size() > 1 ? " each" : "");
}

std::string by_rank(const std::vector<Index>& bytes) {
  constexpr std::size_t kMostListed = 16;
  if (bytes.size() > kMostListed) {
    return range_of(bytes);
  }
  std::vector<std::string> sizes;
  std::ranges::transform(bytes, std::back_inserter(sizes), describe_bytes);
  return fmt::format("{}", fmt::join(sizes, ", "));
}

}  // namespace

RowBatches::RowBatches(std::shared_ptr<Readers> readers, Device& device, const Job& job, const RowPlan& plan,
                       Facts facts)
    : readers_(std::move(readers)),
      job_(job),
      facts_(std::move(facts)),
      cursor_(plan.rows.size(), plan.batch_size),
      stream_(*readers_, device, plan),
      probe_(*readers_, device, in_file_order(plan)) {}

const Batch& RowBatches::next(Index step) {
  if (!stream_.has_more()) {
    // Nothing is read ahead that the run will not use.
    const Index batches =
        job_.train.steps ? *job_.train.steps - step + 1 : cursor_.batches_until(job_.train.epochs);
    stream_.start(cursor_.position(), batches);
    began_ = Progress::steady_seconds();
  }
  cursor_.advance();
  return stream_.next(step);
}

const Batch& RowBatches::probe(Index step) {
  probe_.start({}, 1);
  return probe_.next(step);
}

std::unique_ptr<TrainingBatches> RowBatches::regrouped(Context& context, const Job& job) const {
  RowPlan plan = stream_.plan();
  plan.batch_size = job.train.batch_size;
  plan.micro_batches = job.train.micro_batches;
  plan.replicas = context.replicas();
  plan.pads = context.is_on_gpus();
  if (plan.shuffle) {
    plan.shuffle->window = job.train.shuffle_window;
  }
  return std::make_unique<RowBatches>(readers_, context.device(), job, plan, facts_);
}

std::string RowBatches::costs() {
  if (!began_) {
    return {};
  }
  Communicator& ranks = readers_->ranks();
  const RowFiles& files = *stream_.plan().files;
  const double waited = std::ranges::max(all_gather(ranks, stream_.waited_seconds()));
  const double seconds = Progress::steady_seconds() - *began_;
  const std::vector<Index> training = all_gather(ranks, files.decoded_bytes());
  const std::vector<Index> checking = all_gather(ranks, files.first_pass_bytes());
  return fmt::format("waited for input {:.2f} s of {:.2f} s ({:.1f}%); {} {}{}", waited, seconds,
                     100 * waited / seconds, ranks.size() == 1 ? "decoded" : "the ranks decoded",
                     by_rank(training),
                     std::ranges::max(checking) == 0 ? "" : "; in the first pass " + range_of(checking));
}

}  // namespace shoal
