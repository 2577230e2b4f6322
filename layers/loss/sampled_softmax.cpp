#include "shoal/layers/loss/sampled_softmax.h"

#include "shoal/framework/reduce.h"
#include "shoal/framework/scatter_sum.h"
#include "shoal/framework/tensor_buffer.h"
#include "shoal/layers/embedding/embeddings.h"
#include "shoal/layers/loss/negatives.h"
#include "shoal/layers/loss/retrieval_head.h"
#include "shoal/layers/loss/sampled_scores.h"

namespace shoal {
namespace {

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
        targets_(add_retrieval_head(setup, lookup)),
        units_(graph_.device()),
        d_units_(graph_.device()),
        choices_(graph_.device()),
        slopes_(graph_.device()),
        losses_(graph_.device()),
        choices_by_row_(graph_.device()) {
    add_candidates();
    const Index width = setup.input_width(0);
    setup.costs({static_cast<double>((1 + negatives) * width)});
    setup.takes({[this, width](const NodeLoad& load) {
      return held_bytes(load, width);
    }});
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
      add_row_gradients(device, lookup_.answer(), d_units);
    });
    const auto add_loss = [&] {
      add_sum(device, losses, pass.loss());
    };
    // Two losses must not add to the total at once.
    graph_.service<RetrievalHeads>().size() > 1 ? add_loss() : pass.beside(add_loss);
  }

 private:
  Index held_bytes(const NodeLoad& load, Index width) const {
    constexpr Index kWord = sizeof(float);
    const Index choices = 1 + per_token_;
    const Index per_id =
        round_up(width, 32) * size_of(graph_.settings().compute_type) + padded(width) * kWord;
    return (load.rows + load.batch_rows) * choices * kWord + load.distinct * per_id +
           scatter_or_sort_bytes(load.on_gpu, load.rows * choices, load.batch_rows * choices, load.distinct,
                                 width);
  }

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

  void add_candidates() {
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
  int targets_;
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

}  // namespace shoal
