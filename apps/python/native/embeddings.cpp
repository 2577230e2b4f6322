// The tables of `shoal.torch`, which orders its stream and the site's around each call.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "arrays.h"
#include "bindings.h"
#include "holder.h"
#include "shoal/engine/agreement.h"
#include "shoal/engine/driven/driven_tables.h"
#include "shoal/engine/saved_run.h"

namespace shoal::python {
namespace {

using Path = std::filesystem::path;
using Pooling = DrivenTables::Pooling;
using FeatureKeys = std::tuple<std::string, std::string, std::string>;  // Name, table and pooling.

Pooling pooling_named(const std::string& name) {
  if (name == "none") {
    return Pooling::none;
  }
  return name == "mean" ? Pooling::mean : Pooling::sum;
}

class BoundTables final : public Holder {
 public:
  BoundTables(Site& site, const Options& options, const std::vector<FeatureKeys>& keys,
              const Path& checkpoint)
      : tables_(site) {
    std::vector<DrivenTables::FeatureSpec> features;
    features.reserve(keys.size());
    for (const auto& [name, table, pooling] : keys) {
      features.push_back({name, table, pooling_named(pooling)});
    }
    const Options own = options.clone();
    Communicator& ranks = world().all();
    run_together(site, [&] {
      await_saving();
      require_same(ranks, "the tables' keys", own.to_toml());
      tables_.emplace(site.context(), own, features,
                      checkpoint.empty() ? Path() : resolve_checkpoint(ranks, checkpoint));
    });
  }

  Site& site() const override { return tables_.site(); }
  Embeddings& tables() override { return tables_->embeddings(); }
  DrivenTables& driven() const { return *tables_; }

 private:
  OnSite<DrivenTables> tables_;
};

// The features' ids and weights lie back to back, and so do the offsets of those that pool.
class LentRequest {
 public:
  LentRequest(const BoundTables& tables, nb::handle ids, const std::vector<Index>& counts, Index bags,
              nb::handle offsets, nb::handle weights)
      : request_{bags} {
    const std::vector<DrivenTables::FeatureSpec>& features = tables.driven().features();
    ensure(counts.size() == features.size() && bags >= 0, "the counts do not fit the features");
    Index total = 0;
    Index pooled = 0;
    for (std::size_t feature = 0; feature < features.size(); ++feature) {
      ensure(counts[feature] >= 0, "a count is negative");
      total += counts[feature];
      pooled += features[feature].pooling == Pooling::none ? 0 : 1;
    }
    const Id* next_id = borrow(tables, ids, "ids", "int64", total).data<Id>();
    const Index* next_offset =
        pooled > 0 ? borrow(tables, offsets, "offsets", "int64", pooled * (bags + 1)).data<Index>() : nullptr;
    const float* all_weights =
        weights.is_none() ? nullptr : borrow(tables, weights, "weights", "float32", total).data<float>();
    Index first = 0;
    for (std::size_t feature = 0; feature < features.size(); first += counts[feature++]) {
      DrivenTables::Input& input = request_.inputs.emplace_back(next_id + first, counts[feature]);
      if (features[feature].pooling != Pooling::none) {
        input.offsets = std::exchange(next_offset, next_offset + bags + 1);
        input.weights = all_weights != nullptr ? all_weights + first : nullptr;
      }
    }
  }

  const DrivenTables::Request& request() const { return request_; }

 private:
  const Borrowed& borrow(const BoundTables& tables, nb::handle array, const char* name, const char* type,
                         Index size) {
    return arrays_.emplace_back(array, name, tables.site()).expect_type({type}).expect_shape({size});
  }

  std::deque<Borrowed> arrays_;
  DrivenTables::Request request_;
};

// An array for each feature, whose last dim is the padded rows.
struct LentRows {
  LentRows(const BoundTables& bound, const LentRequest& lent, const nb::list& list) {
    const DrivenTables& tables = bound.driven();
    const DrivenTables::Request& request = lent.request();
    ensure(list.size() == tables.features().size() && list.size() == request.inputs.size(),
           "each feature needs a matrix");
    for (std::size_t feature = 0; feature < list.size(); ++feature) {
      const DrivenTables::FeatureSpec& spec = tables.features()[feature];
      const Index rows = spec.pooling == Pooling::none ? request.inputs[feature].count : request.bags;
      const Index dim = tables.dim_of(static_cast<Index>(feature));
      const Borrowed& array = arrays.emplace_back(list[feature], spec.name, bound.site());
      const Tensor whole = array.matrix();
      ensure(whole.rows == rows && whole.cols == padded(dim), "{}: the rows have another shape", spec.name);
      tensors.push_back(whole.columns(0, dim));
      ensure(tensors.back().aligned() && tensors.back().type == tensors.front().type,
             "{}: the rows must be aligned, and all of one type", spec.name);
    }
  }

  std::deque<Borrowed> arrays;
  std::vector<Tensor> tensors;
};

Index look_up(BoundTables& tables, const LentRequest& lent, const nb::list& outputs, bool training) {
  const LentRows rows(tables, lent, outputs);
  Index number = 0;
  run_together(tables.site(),
               [&] { number = tables.driven().look_up(lent.request(), rows.tensors, training); });
  return number;
}

void update(BoundTables& tables, const LentRequest& lent, const nb::list& gradients, Index lookup,
            double rate_factor) {
  const LentRows rows(tables, lent, gradients);
  run_together(tables.site(),
               [&] { tables.driven().update(lent.request(), rows.tensors, lookup, rate_factor); });
}

Metrics take_metrics(BoundTables& tables) {
  Metrics metrics;
  run_together(tables.site(), [&] { metrics = tables.driven().take_metrics(); });
  return metrics;
}

Path save(BoundTables& tables, const Path& folder, Index keep) {
  Path step_folder;
  run_together(tables.site(), [&] {
    await_saving();
    step_folder = tables.driven().save(folder, keep);
  });
  return step_folder;
}

}  // namespace

void bind_embeddings(nb::module_& module) {
  nb::class_<BoundTables, Holder>(module, "Tables")
      .def(nb::init<Site&, const Options&, const std::vector<FeatureKeys>&, const Path&>())
      .def("steps", [](const BoundTables& tables) { return tables.driven().step(); })
      .def("look_up", &look_up)
      .def("update", &update)
      .def("take_metrics", &take_metrics)
      .def("save", &save);
  nb::class_<LentRequest>(module, "Request")
      .def(nb::init<const BoundTables&, nb::handle, const std::vector<Index>&, Index, nb::handle,
                    nb::handle>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
}

}  // namespace shoal::python
