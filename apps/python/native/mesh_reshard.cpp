#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <limits>

#include "mesh.h"
#include "operands.h"
#include "shoal/comm/resharder.h"
#include "shoal/framework/shape.h"

namespace shoal::python {
namespace {

// A rank outside the mesh holds an empty vector.
std::vector<Index> piece_shape(const Distribution& distribution, std::span<const Index> shape) {
  const int rank = world().all().rank();
  return distribution.mesh().contains(rank) ? distribution.local_shape(shape, rank) : std::vector<Index>{0};
}

// Its shape, its type, and whether it is on a GPU. Refuses a type that cannot be resharded there.
nb::tuple describe_piece(nb::handle array, const std::string& name) {
  const Borrowed piece(array, name, site_of_own(gpu_of(array, name)));
  piece.matrix();
  return nb::make_tuple(piece.shape(), piece.type(), !piece.is_on_host());
}

// All that can fail on one rank happens in the constructor, so the ranks can meet before they communicate.
class Reshard {
 public:
  Reshard(Site& site, ReshardPlan plan, std::vector<Index> shape, nb::handle piece, const std::string& name,
          nb::handle make)
      : site_(site), plan_(std::move(plan)), shape_(std::move(shape)), from_(piece, name, site) {
    from_.expect_shape(piece_shape(plan_.from, shape_)).matrix();
    if (site.device().is_cuda()) {
      require_small(plan_.from);
      for (const ReshardStep& step : plan_.steps) {
        require_small(step.to);
      }
    }
    ResultMaker results(make, site);
    to_ = results.add(piece_shape(plan_.to, shape_), from_.type()).matrix();
    result_ = results.all()[0];
  }

  nb::object run() const {
    run_together(site_, [&] {
      Context& context = site_.context();
      const LoadableMatrix from(site_.device(), from_, LoadableMatrix::Loads::from_any_column);
      Resharder resharder(site_.device(), context.groups().all().device());
      resharder.run(plan_, shape_, from.view(), {to_});
      context.await();
      site_.device().synchronize();
    });
    return result_;
  }

 private:
  // A piece may be folded into one row, and a GPU counts columns in 32 bits.
  void require_small(const Distribution& distribution) const {
    const Index elements = element_count(piece_shape(distribution, shape_));
    require(elements <= std::numeric_limits<std::int32_t>::max(),
            "{}: a GPU would hold {} elements of it, and the limit is 2^31", from_.name(), elements);
  }

  Site& site_;
  ReshardPlan plan_;
  std::vector<Index> shape_;
  Borrowed from_;
  Tensor to_;
  nb::object result_;
};

}  // namespace

void bind_reshard(nb::module_& module) {
  nb::class_<ReshardPlan>(module, "ReshardPlan").def_ro("to", &ReshardPlan::to, nb::rv_policy::copy);
  module.def("plan_reshard", &plan_reshard);
  module.def("plan_reshard_backward", &plan_reshard_backward);
  module.def("describe_piece", &describe_piece);
  nb::class_<Reshard>(module, "Reshard")
      .def(nb::init<Site&, ReshardPlan, std::vector<Index>, nb::handle, const std::string&, nb::handle>())
      .def("run", &Reshard::run);
}

}  // namespace shoal::python
