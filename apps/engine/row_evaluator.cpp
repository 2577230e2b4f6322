#include "shoal/engine/row_evaluator.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "shoal/engine/head_metrics.h"

namespace shoal {
namespace {

// One for each head.
using Tallies = std::vector<std::unique_ptr<HeadMetrics>>;

Tallies make_tallies(const Job& job, const RowHeads& heads, Communicator& ranks) {
  const std::vector<Index> top_k = job.eval.top_k.empty() ? std::vector<Index>{1, 10} : job.eval.top_k;
  Tallies tallies;
  for (const RowHead& head : heads) {
    tallies.push_back(make_head_metrics(head.kind, {job.eval.group_field >= 0, top_k}, ranks));
  }
  return tallies;
}

Metrics join_metrics(const RowHeads& heads, const Tallies& tallies) {
  Metrics metrics = tallies.front()->metrics();
  if (heads.size() == 1) {
    return metrics;
  }
  double total_loss = 0;
  for (std::size_t h = 0; h < heads.size(); ++h) {
    for (const auto& [name, value] : tallies[h]->metrics()) {
      metrics.emplace_back(heads[h].name + "." + name, value);
    }
    // As in training, a task without labels adds nothing.
    total_loss += tallies[h]->has_rows() ? heads[h].task_weight * tallies[h]->loss() : 0;
  }
  const bool has_rows = std::ranges::any_of(tallies, &HeadMetrics::has_rows);
  metrics.emplace_back("total_loss", has_rows ? total_loss : std::numeric_limits<double>::quiet_NaN());
  return metrics;
}

std::vector<std::optional<Id>> read_groups(Device& device, const Bags& bags, Index rows) {
  const std::vector<std::int32_t> offsets = download(device, bags.offsets, rows + 1);
  const std::vector<Id> ids = download(device, bags.ids, offsets.back());
  std::vector<std::optional<Id>> groups(rows);
  for (Index row = 0; row < rows; ++row) {
    if (offsets[row] < offsets[row + 1]) {
      groups[row] = ids[offsets[row]];
    }
  }
  return groups;
}

class RowEvaluator final : public Evaluator {
 public:
  RowEvaluator(Context& context, const Job& job, Scorer& model, RowPass pass)
      : context_(context), job_(job), model_(model), heads_(model.row_heads()), pass_(std::move(pass)) {
    require(job.eval.group_field < 0 || has(RowHead::Kind::binary),
            "eval.group_by: this needs a binary_cross_entropy layer");
    require(job.eval.top_k.empty() || has(RowHead::Kind::in_batch),
            "eval.top_k: on rows, this needs an in_batch_softmax layer");
  }

  Metrics evaluate() override {
    const Tallies tallies = make_tallies(job_, heads_, context_.ranks());
    std::vector<std::size_t> unfinished(heads_.size());
    std::iota(unfinished.begin(), unfinished.end(), 0);
    while (!unfinished.empty()) {
      pass_([&](const Batch& batch) {
        model_.infer(batch);
        context_.await();
        for (const std::size_t h : unfinished) {
          tallies[h]->add(context_.speaks_for_share() ? read_rows(heads_[h], batch) : ScoredRows{});
        }
      });
      std::erase_if(unfinished, [&](std::size_t h) { return tallies[h]->finish_pass(); });
    }
    warn_of_undefined_auc(tallies);
    return join_metrics(heads_, tallies);
  }

 private:
  void warn_of_undefined_auc(const Tallies& tallies) {
    for (std::size_t h = 0; h < heads_.size() && !has_warned_; ++h) {
      const Metrics metrics = tallies[h]->metrics();
      const auto auc = std::ranges::find(metrics, "auc", &Metrics::value_type::first);
      if (auc != metrics.end() && std::isnan(auc->second) && std::isfinite(tallies[h]->loss())) {
        has_warned_ = true;
        context_.warn(
            {fmt::format("all rows that '{}' scored have one label, so they have no AUC; is the split "
                         "too small, or are the files sorted by label?",
                         heads_[h].name)});
      }
    }
  }

  bool has(RowHead::Kind kind) const { return std::ranges::count(heads_, kind, &RowHead::kind) > 0; }

  ScoredRows read_rows(const RowHead& head, const Batch& whole) const {
    Device& device = context_.device();
    const Batch& batch = whole.candidates != nullptr ? *whole.candidates : whole;
    const Index count = batch.jagged.tokens - batch.outline.padding;
    ScoredRows rows;
    rows.outputs = read_tensor(device, head.outputs().slice(0, count));
    if (head.target_field >= 0) {
      rows.targets = download(device, batch.numbers[head.target_field], count);
    }
    rows.weights = head.weight_field >= 0 ? download(device, batch.numbers[head.weight_field], count)
                                          : std::vector<float>(count, 1);
    if (job_.eval.group_field >= 0 && head.kind == RowHead::Kind::binary) {
      rows.groups = read_groups(device, batch.bags[job_.eval.group_field], count);
    }
    return rows;
  }

  Context& context_;
  const Job& job_;
  Scorer& model_;
  const RowHeads& heads_;
  RowPass pass_;
  bool has_warned_ = false;
};

}  // namespace

std::unique_ptr<Evaluator> make_row_evaluator(Context& context, const Job& job, Scorer& model, RowPass pass) {
  return std::make_unique<RowEvaluator>(context, job, model, std::move(pass));
}

std::vector<std::string> row_metric_names(const Job& job, const Scorer& model) {
  const std::unique_ptr<Communicator> alone = make_solo_communicator();
  return names_of(join_metrics(model.row_heads(), make_tallies(job, model.row_heads(), *alone)));
}

}  // namespace shoal
