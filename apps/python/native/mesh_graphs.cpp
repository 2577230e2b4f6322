#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "mesh.h"
#include "shoal/engine/model.h"
#include "shoal/framework/graph_passes.h"
#include "shoal/framework/reshard_plan.h"

namespace shoal::python {
namespace {

using Shape = std::vector<std::optional<Index>>;  // Without the extents that depend on the batch.

std::vector<Index> piece_shape(const Parameter& parameter) {
  std::vector<Index> shape{parameter.cols()};
  const Index matrices = parameter.matrices().size();
  if (parameter.shape.size() >= 2) {
    shape.insert(shape.begin(), parameter.rows() / matrices);
  }
  if (parameter.shape.size() == 3) {
    shape.insert(shape.begin(), matrices);
  }
  return shape;
}

// A job's graph on ranks that are only pretended. Python gets its nodes as tuples.
class JobGraph {
 public:
  JobGraph(const Options& options, int ranks, bool on_gpus) {
    Options own = options.clone();
    const Site& site = site_of_own();
    run_alone(site, [&] {
      Job job(std::move(own));
      const std::unique_ptr<Communicator> alone = make_solo_communicator();
      Context context(*alone, site.device(), {.ranks = ranks, .on_gpus = on_gpus});
      Model model(context, job);
      mesh_ = model.graph().settings().mesh;
      fields_ = model.graph().schema().fields;
      graph_ = model.graph().distributed();
    });
  }

  ProcessMesh mesh() const { return placed(mesh_); }
  std::vector<std::string> warnings() const { return graph_.warnings; }
  nb::list distributed_nodes() const { return describe(graph_); }

  nb::list dense_nodes(int rank) const {
    GraphData dense;
    run_alone(site_of_own(), [&] { dense = dist_to_dense(graph_, rank); });
    return describe(dense);
  }

 private:
  nb::tuple describe(const GraphData& graph, Value value) const {
    const ValueInfo& info = graph.values[value.index];
    Shape shape{std::nullopt, info.width};
    const char* type = info.type == DType::bf16 ? "bfloat16" : "float32";
    if (info.is_field() && fields_[info.field].kind != Field::Kind::numbers) {
      const bool has_bags = fields_[info.field].kind == Field::Kind::bags;
      shape.back() = has_bags ? std::nullopt : std::optional<Index>(1);
      type = "int64";
    }
    return nb::make_tuple<nb::rv_policy::copy>(value.index, info.name, shape, type, info.distribution);
  }

  // They are numbered after the values.
  static nb::list describe_parameters(const GraphData& graph, const NodeInfo& node) {
    nb::list parameters;
    for (std::size_t i = 0; i < graph.parameters.size(); ++i) {
      if (const Parameter& parameter = graph.parameters[i]; parameter.layer == node.layer) {
        const std::vector<Index> shape = parameter.distribution ? parameter.shape : piece_shape(parameter);
        parameters.append(nb::make_tuple<nb::rv_policy::copy>(graph.values.size() + i, parameter.name, shape,
                                                              "float32", parameter.distribution));
      }
    }
    return parameters;
  }

  std::vector<std::string> steps_between(Placement from, Placement to) const {
    std::vector<std::string> steps;
    for (const ReshardStep& step : plan_along_axis(placed(mesh_).shape()[kTensorAxis], from, to).steps) {
      steps.push_back(step.to_string());
    }
    return steps;
  }

  nb::tuple describe(const GraphData& graph, const NodeInfo& node) const {
    constexpr std::array kKinds{"layer", "reshard", "collective", "send", "receive"};
    nb::list inputs;
    for (const Value input : node.inputs) {
      inputs.append(describe(graph, input));
    }
    const nb::object output = node.output.exists() ? nb::object(describe(graph, node.output)) : nb::none();
    const int chunk = node.distribution ? std::max(node.distribution->chunk_id(), 0) : node.chunk;
    // That of any node but a reshard changes nothing.
    const Conversion& change = node.conversion;
    const bool has_gradient = !node.inputs.empty() && !graph.values[node.inputs.front().index].is_field();
    const Placement gradient = has_gradient ? change.gradient : gradient_of(change.from);
    return nb::make_tuple<nb::rv_policy::copy>(node.name, kKinds.at(static_cast<std::size_t>(node.kind)),
                                               inputs, output, describe_parameters(graph, node), chunk,
                                               node.distribution, steps_between(change.from, change.to),
                                               steps_between(gradient, gradient_of(change.from)));
  }

  nb::list describe(const GraphData& graph) const {
    nb::list nodes;
    for (const NodeInfo& node : graph.nodes) {
      nodes.append(describe(graph, node));
    }
    return nodes;
  }

  std::optional<ProcessMesh> mesh_;
  std::vector<Field> fields_;
  GraphData graph_;
};

}  // namespace

void bind_graphs(nb::module_& module) {
  nb::class_<JobGraph>(module, "JobGraph")
      .def(nb::init<const Options&, int, bool>())
      .def("mesh", &JobGraph::mesh)
      .def("warnings", &JobGraph::warnings)
      .def("distributed_nodes", &JobGraph::distributed_nodes)
      .def("dense_nodes", &JobGraph::dense_nodes);
}

}  // namespace shoal::python
