#include "shoal/layers/embedding/embedding_layer.h"

#include "shoal/layers/dense/concat.h"
#include "shoal/layers/embedding/embeddings.h"

namespace shoal {
namespace {

// Only declares what it needs. The tables do the work of all such layers together, around the graph's.
class EmbeddingLayer final : public Layer {
 public:
  EmbeddingLayer(Setup& setup, Index dim, const AddFeature& add_feature, Options& options) {
    setup.expect_inputs(1);
    Feature feature;
    feature.is_bag = setup.input_is(0, Field::Kind::bags);
    feature.field = feature.is_bag ? setup.bag_field(0) : setup.id_field(0);
    const std::string pooling = options.choice("pooling", {"sum", "mean", "none"}, "sum");
    feature.mean = pooling == "mean";
    feature.unpooled = feature.is_bag && pooling == "none";
    setup.output(dim, {}, feature.unpooled ? RowSpace{feature.field} : RowSpace{});

    Graph& graph = setup.graph();
    const Value output = graph.data().nodes.back().output;
    graph.leave_to_tables(output);
    feature.layer = graph.data().nodes.back().layer;
    feature.output = [&graph, output] {
      return graph.whole_value(output);
    };
    feature.gradient = [&graph, output] {
      return graph.whole_gradient(output);
    };
    add_feature(std::move(feature));
  }

  void forward(const Pass& /*pass*/) override {}
  void backward(const Pass& /*pass*/) override {}
};

}  // namespace

Value add_embedding(LayerSpec& spec, Index dim, const AddFeature& add_feature) {
  if (spec.inputs.size() == 1) {
    return spec.add<EmbeddingLayer>(dim, add_feature, spec.options);
  }
  for (std::size_t i = 0; i < spec.inputs.size(); ++i) {
    spec.inputs[i] = spec.add_part<EmbeddingLayer>(std::to_string(i + 1), {spec.inputs[i]}, dim, add_feature,
                                                   spec.options);
  }
  return make_concat(spec);
}

Value make_embedding(LayerSpec& spec) {
  Lookup& lookup = spec.graph.service<Embeddings>().chosen_by(spec.options);
  return add_embedding(spec, lookup.table().spec().dim,
                       [&](Feature feature) { lookup.add_feature(std::move(feature)); });
}

}  // namespace shoal
