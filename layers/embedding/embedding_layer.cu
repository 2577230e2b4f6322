#include "shoal/framework/launch_packs.h"
#include "shoal/layers/embedding/embedding_layer.h"
#include "shoal/layers/embedding/embeddings.h"

namespace shoal {
namespace {

struct AskForTokens {
  Jagged jagged;
  const Id* field;
  Id* ids;
  std::int32_t* occurrences;

  SHOAL_HOST_DEVICE void operator()(Index t) const {
    ids[t] = field[t];
    occurrences[t] = jagged.is_padding(t) ? kNone : 1;
  }
};

struct Expand {
  Tensor rows;
  const std::int32_t* row_of;
  Tensor y;

  SHOAL_HOST_DEVICE void operator()(Index t, PackLanes lanes) const {
    const std::int32_t row = row_of[t];
    lanes.each(y.cols, [&](Index c) { store(y, t, c, row == kNone ? Pack() : load(rows, row, c)); });
  }
};

class EmbeddingLayer final : public Layer {
 public:
  EmbeddingLayer(Setup& setup, Lookup& lookup) : lookup_(lookup), tokens_by_row_(setup.graph().device()) {
    setup.expect_inputs(1);
    const int field = setup.id_field(0);
    setup.output(lookup.table().spec().dim);

    const Graph& graph = setup.graph();
    IdSource source;
    source.count = [&graph] {
      return graph.batch().jagged.tokens;
    };
    source.write = [&graph, field](Id* ids, std::int32_t* occurrences) {
      const Batch& batch = graph.batch();
      for_each(graph.device(), batch.jagged.tokens,
               AskForTokens{batch.jagged, batch.fields[field], ids, occurrences});
    };
    source.rows_arrived = [&graph, this] {
      graph.device().branch(Stream::grouping, [&] {
        tokens_by_row_.group(lookup_.row_of(source_), graph.batch().jagged.tokens, lookup_.rows().rows);
      });
    };
    source.counts_tokens = true;
    source_ = lookup.add_source(std::move(source));
  }

  void forward(const Pass& pass) override {
    const Tensor y = pass.output();
    for_packed_rows(pass.device(), y.rows, Expand{lookup_.rows(), lookup_.row_of(source_), y});
  }

  void backward(const Pass& pass) override {
    pass.device().join(Stream::grouping);
    pass.device().join(Stream::tables);
    tokens_by_row_.sum({pass.output_grad()}, {lookup_.row_gradients(), true});
  }

 private:
  Lookup& lookup_;
  Segments tokens_by_row_;
  int source_ = 0;
};

}  // namespace

Value make_embedding(LayerSpec& spec) {
  return spec.add<EmbeddingLayer>(spec.graph.service<Embeddings>().chosen_by(spec.options));
}

}  // namespace shoal
