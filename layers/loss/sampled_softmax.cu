#include "shoal/framework/reduce.h"
#include "shoal/framework/scatter_sum.h"
#include "shoal/layers/dense/row_norms.h"
#include "shoal/layers/embedding/embeddings.h"
#include "shoal/layers/loss/negatives.h"
#include "shoal/layers/loss/sampled_scores.h"
#include "shoal/layers/loss/sampled_softmax.h"

namespace shoal {
namespace {

// An event counts once. Every target but a sequence's last is also a token, which an embedding layer of the
// same table has counted.
struct AskForTargets {
  Jagged jagged;
  const Id* targets;
  bool tokens_are_counted;
  Id* ids;
  std::int32_t* occurrences;

  SHOAL_HOST_DEVICE void operator()(Index t) const {
    ids[t] = targets[t];
    occurrences[t] =
        jagged.is_padding(t) ? kNone : static_cast<std::int32_t>(!tokens_are_counted || jagged.is_last(t));
  }
};

struct UnitRows {
  Tensor rows;
  const std::int32_t* live;
  Tensor units;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    if (live != nullptr && r >= *live) {
      return;
    }
    const float scale = inverse_length(rows, r, lanes);
    const Tensor with_gap = units.columns(0, padded(rows.cols));
    lanes.each(rows.cols,
               [&](Index c) { store(with_gap, r, c, (scale * load(rows, r, c)).first(rows.cols - c)); });
  }
};

struct UnitRowsBackward {
  Tensor rows;
  const std::int32_t* live;
  Tensor d_units;
  GradTensor d_rows;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    if (r < *live) {
      unit_backward(rows, d_units, d_rows, r, lanes);
    }
  }
};

// Only distinct rows are looked up and normalised. Apart from them, memory holds a few numbers for each
// token and choice. All that does not lead to the queries' gradient runs on Stream::tables.
class SampledSoftmax final : public Layer {
 public:
  SampledSoftmax(Setup& setup, Lookup& lookup, Index negatives, double temperature)
      : graph_(setup.graph()),
        lookup_(lookup),
        per_token_(static_cast<std::int32_t>(negatives)),
        inverse_temperature_(static_cast<float>(1 / temperature)),
        site_(setup.draw_site("negatives")),
        units_(graph_.device()),
        d_units_(graph_.device()),
        choices_(graph_.device()),
        slopes_(graph_.device()),
        losses_(graph_.device()),
        choices_by_row_(graph_.device()) {
    setup.expect_inputs(2);
    const TableSpec& table = lookup.table().spec();
    setup.require(setup.input_width(0) == table.dim,
                  "input '{}' has width {}, but the rows of table '{}' have {}", setup.input_name(0),
                  setup.input_width(0), table.name, table.dim);
    add_sources(setup.id_field(1));
    setup.keep_input(0);
    setup.graph().pin(setup.input(0));
    graph_.service<RetrievalHeads>().push_back({setup.input(0), &lookup});
  }

  void forward(const Pass& /*pass*/) override {}

  void backward(const Pass& pass) override {
    Device& device = pass.device();
    const Tensor queries = pass.input(0);
    const Tensor losses = losses_.resize_packed(1, queries.rows);
    const Index count = queries.rows * (1 + per_token_);
    const std::int32_t* choices = choices_.data() + pass.slice().tokens.begin * (1 + per_token_);
    slopes_.resize(count);
    device.join(Stream::tables);
    score_samples(
        device, pass.tuned(),
        {queries, units_.view().columns(0, queries.cols), choices, 1 + per_token_, inverse_temperature_,
         pass.batch().facts, losses.row<float>(0), slopes_.data(), pass.grad(0)});
    device.branch(Stream::tables, [&] {
      const Tensor rows = lookup_.answer().rows;
      const Tensor d_units = d_units_.resize(rows.rows, rows.cols);
      device.join(Stream::grouping);
      const Terms terms{queries, slopes_.data(), 1 + per_token_};
      if (scatters()) {
        scatter_sum(device, choices, terms, d_units);
      } else {
        if (has_micro_batches()) {
          choices_by_row_.group(choices, count, rows.rows);
        }
        choices_by_row_.sum(terms, {d_units});
      }
      for_packed_rows(
          device, rows.rows,
          UnitRowsBackward{rows, lookup_.answer().live, d_units, {lookup_.answer().gradients, true}});
    });
    pass.beside([&] { add_sum(device, losses, pass.loss()); });
  }

 private:
  Negatives negatives(const Batch& batch) const {
    ensure(lookup_.catalogue().size() > 0, "table '{}' has no catalogue to draw from",
           lookup_.table().spec().name);
    return {batch.jagged, graph_.draws(site_, batch), lookup_.catalogue().data(), lookup_.catalogue().size(),
            per_token_};
  }

  bool has_micro_batches() const { return graph_.whole_batch().slices.size() > 1; }

  bool scatters() const {
    const Tensor& rows = lookup_.answer().rows;
    return graph_.settings().tuned &&
           prefers_scatter_sum(graph_.device(), choices_.size(), rows.rows, rows.cols);
  }

  void add_sources(int target_field) {
    IdSource targets;
    targets.count = [](const Batch& batch) {
      return batch.jagged.tokens;
    };
    targets.write = [this, target_field](const Batch& batch, Id* ids, std::int32_t* occurrences) {
      for_each(graph_.device(), batch.jagged.tokens,
               AskForTargets{batch.jagged, batch.fields[target_field], !lookup_.features().empty(), ids,
                             occurrences});
    };
    targets_ = lookup_.add_source(std::move(targets));

    IdSource candidates;
    candidates.count = [this](const Batch& batch) {
      return negatives(batch).candidates();
    };
    candidates.write = [this](const Batch& batch, Id* ids, std::int32_t* occurrences) {
      negatives(batch).ask(graph_.device(), ids, occurrences);
    };
    candidates.rows_arrived = [this] {
      prepare_choices();
    };
    candidates_ = lookup_.add_source(std::move(candidates));
  }

  void prepare_choices() {
    Device& device = graph_.device();
    const Tensor rows = lookup_.answer().rows;
    // Rows are gathered at random, so each starts a cache line.
    const Tensor units = units_.resize(rows.rows, round_up(rows.cols, 32), graph_.settings().compute_type);
    make_unit_rows(device, rows, lookup_.answer().live, units.columns(0, rows.cols));
    choices_.resize(graph_.whole_batch().jagged.tokens * (1 + per_token_));
    const Negatives::Answers answers{lookup_.answer().row_of[targets_], lookup_.answer().row_of[candidates_],
                                     lookup_.answer().presence, &lookup_.table().counters()->events};
    negatives(graph_.whole_batch()).choose_rows(device, answers, choices_.data());
    if (!scatters() && !has_micro_batches()) {
      device.branch(Stream::grouping,
                    [&] { choices_by_row_.group(choices_.data(), choices_.size(), rows.rows); });
    }
  }

  const Graph& graph_;
  Lookup& lookup_;
  std::int32_t per_token_;
  float inverse_temperature_;
  DrawSite site_;
  int targets_ = 0;
  int candidates_ = 0;
  TensorBuffer units_, d_units_;
  Array<std::int32_t> choices_;
  Array<float> slopes_;
  TensorBuffer losses_;
  Segments choices_by_row_;
};

}  // namespace

Value make_sampled_softmax(LayerSpec& spec) {
  Lookup& lookup = spec.graph.service<Embeddings>().chosen_by(spec.options);
  const Index negatives = spec.options.integer("negatives", 128, {1, 65536});
  return spec.add<SampledSoftmax>(lookup, negatives, spec.options.number("temperature", 0.05, {1e-4, 1e4}));
}

void make_unit_rows(Device& device, const Tensor& rows, const std::int32_t* live, const Tensor& units) {
  for_packed_rows(device, rows.rows, UnitRows{rows, live, units});
}

}  // namespace shoal
