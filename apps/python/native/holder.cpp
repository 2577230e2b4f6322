#include "holder.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "arrays.h"
#include "bindings.h"
#include "shoal/engine/dense_state.h"
#include "shoal/engine/driven/table_access.h"
#include "shoal/framework/shape.h"
#include "shoal/io/ids.h"

namespace shoal::python {
namespace {

template <class Work>
auto with_table(Holder& holder, const std::string& name, const Work& work) {
  decltype(work(std::declval<TableAccess>())) result{};
  run_together(holder.site(), [&] { result = work(TableAccess(holder.tables(), name)); });
  return result;
}

std::map<std::string, Index> dims_of(Holder& holder) {
  std::map<std::string, Index> dims;
  run_alone(holder.site(), [&] {
    for (const Lookup& lookup : holder.tables().all()) {
      dims[lookup.table().spec().name] = lookup.table().spec().dim;
    }
  });
  return dims;
}

Index size_of_table(Holder& holder, const std::string& name) {
  return with_table(holder, name, [](const TableAccess& table) { return table.size(); });
}

nb::object ids_of_table(Holder& holder, const std::string& name) {
  std::vector<Id> ids = with_table(holder, name, [](const TableAccess& table) { return table.ids(); });
  const std::size_t count = ids.size();
  return to_numpy(std::move(ids), {count});
}

// Checked before the ranks meet, so that nothing after that fails on one rank alone.
struct RowArguments {
  RowArguments(Holder& holder, nb::handle id_array, nb::handle weight_array, nb::handle count_array,
               Index dim)
      : ids(id_array, "ids", holder.site(), Borrowed::Reach::site_or_host),
        weights(weight_array, "rows", holder.site(), Borrowed::Reach::site_or_host) {
    ids.expect_type({"int64"}).expect_shape({Borrowed::kAny});
    weights.expect_type({"float32"}).expect_shape({ids.size(), dim});
    if (!count_array.is_none()) {
      counts.emplace(count_array, "counts", holder.site(), Borrowed::Reach::site_or_host);
      counts->expect_type({"int64"}).expect_shape({ids.size()});
    }
  }

  void require_width(const TableAccess& table) const {
    ensure(weights.shape().back() == table.dim(), "the rows are not as wide as the table's");
  }

  Borrowed ids, weights;
  std::optional<Borrowed> counts;
};

void read_table(Holder& holder, const std::string& name, const RowArguments& arguments) {
  Device& device = holder.site().device();
  run_together(holder.site(), [&] {
    const TableAccess table(holder.tables(), name);
    arguments.require_width(table);
    const TableAccess::Rows rows = table.read(arguments.ids.to_host<Id>(device));
    upload<float>(device, arguments.weights.data<float>(), rows.weights);
    if (arguments.counts) {
      upload<std::int64_t>(device, arguments.counts->data<std::int64_t>(), rows.counts);
    }
  });
}

void write_table(Holder& holder, const std::string& name, const RowArguments& arguments) {
  Device& device = holder.site().device();
  run_together(holder.site(), [&] {
    const TableAccess table(holder.tables(), name);
    arguments.require_width(table);
    holder.before_writing();
    table.write(arguments.ids.to_host<Id>(device), arguments.weights.to_host<float>(device));
  });
}

nb::dict parameters_of(Holder& holder) {
  Communicator& ranks = world().all();
  std::vector<DenseRecord> records;
  run_together(holder.site(), [&] {
    Model& model = holder.model();
    records = gather_dense(holder.site().context(model.graph().settings().keys), model);
    for (DenseRecord& record : records) {
      record.values.resize(element_count(record.shape));
      ranks.broadcast(record.values.data(), count_of(record.values) * Index{sizeof(float)}, 0);
    }
  });
  nb::dict parameters;
  for (DenseRecord& record : records) {
    const std::size_t count = record.values.size();
    nb::list shape;
    for (const Index extent : record.shape) {
      shape.append(extent);
    }
    parameters[record.name.c_str()] = to_numpy(std::move(record.values), {count}).attr("reshape")(shape);
  }
  return parameters;
}

Id id_of_text(const std::string& text) {
  const std::optional<ParsedId> parsed = parse_id(text);
  if (!parsed) {
    refuse("ids: an empty text is no id");
  }
  return parsed->id;
}

}  // namespace

void bind_holder(nb::module_& module) {
  nb::class_<RowArguments>(module, "RowArguments")
      .def(nb::init<Holder&, nb::handle, nb::handle, nb::handle, Index>(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg());
  nb::class_<Holder>(module, "Holder")
      .def("dims", &dims_of)
      .def("size", &size_of_table)
      .def("ids", &ids_of_table)
      .def("read", &read_table)
      .def("write", &write_table)
      .def("parameters", &parameters_of);
  module.def("id_of", &id_of_text);
}

}  // namespace shoal::python
