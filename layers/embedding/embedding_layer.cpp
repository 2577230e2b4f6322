#include "shoal/layers/embedding/embedding_layer.h"

#include "shoal/layers/embedding/embeddings.h"

namespace shoal {
namespace {

// Only declares what it needs. `Embeddings` does the work of all such layers together, around the graph's.
class EmbeddingLayer final : public Layer {
 public:
  EmbeddingLayer(Setup& setup, Lookup& lookup, Options& options) {
    setup.expect_inputs(1);
    Feature feature;
    feature.is_bag = setup.input_is(0, Field::Kind::bags);
    feature.field = feature.is_bag ? setup.bag_field(0) : setup.id_field(0);
    feature.mean = options.choice("pooling", {"sum", "mean"}, "sum") == "mean";
    setup.output(lookup.table().spec().dim);

    Graph& graph = setup.graph();
    const Value output = graph.data().nodes.back().output;
    graph.leave_to_tables(output);
    feature.output = [&graph, output] {
      return graph.value(output);
    };
    feature.gradient = [&graph, output] {
      return graph.gradient(output);
    };
    lookup.add_feature(std::move(feature));
  }

  void forward(const Pass& /*pass*/) override {}
  void backward(const Pass& /*pass*/) override {}
};

}  // namespace

Value make_embedding(LayerSpec& spec) {
  return spec.add<EmbeddingLayer>(spec.graph.service<Embeddings>().chosen_by(spec.options), spec.options);
}

}  // namespace shoal
