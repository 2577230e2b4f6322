// Jobs, and the commands that need no callback.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "holder.h"
#include "shoal/engine/first_job.h"
#include "shoal/engine/inspection.h"
#include "shoal/engine/saved_run.h"
#include "shoal/engine/serving/exporter.h"
#include "shoal/engine/serving/prediction.h"
#include "shoal/engine/serving/top_items.h"

namespace shoal::python {
namespace {

namespace nb = nanobind;
using Path = std::filesystem::path;
using Texts = std::vector<std::string>;

// Collective. All ranks get the first one's text.
std::string from_first_rank(const std::function<std::string()>& work) {
  Communicator& ranks = world().all();
  std::string text;
  run_together(site_of_own(), [&] {
    await_saving();
    on_first_rank(ranks, [&] { text = work(); });
    broadcast(ranks, text, 0);
  });
  return text;
}

std::string evaluate(const Site& site, const Path& path, const Texts& assignments) {
  Communicator& ranks = world().all();
  std::string line;
  run_together(site, [&] {
    await_saving();
    line = evaluate_saved(ranks, site.device(), path, assignments);
  });
  return line;
}

std::string export_run(const Path& checkpoint, const Path& model, const Texts& assignments,
                       const Texts& precisions, const Texts& keeps, bool keeps_by_norm, const Texts& outputs,
                       const Texts& leaves, const Texts& fixed) {
  ExportRequest request{.model = model,
                        .assignments = assignments,
                        .precisions = precisions,
                        .keeps = keeps,
                        .keep_by = keeps_by_norm ? KeepBy::norm : KeepBy::count};
  request.graph.outputs = outputs;
  request.graph.leaves = leaves;
  request.graph.fixed = fixed;
  return from_first_rank([&] {
    request.step_folder = resolve_checkpoint(*make_solo_communicator(), checkpoint);
    return export_model(request);
  });
}

void predict_files(const Site& site, bool is_alone, const Path& model, const Texts& data, const Path& out,
                   const Texts& assignments, const Texts& columns, std::optional<Index> top,
                   const Texts& items, const std::optional<std::string>& time, Index cache_rows) {
  require(!top || (*top >= 1 && *top <= TopItems::kMost), "top: expected 1 to {}", TopItems::kMost);
  require(cache_rows >= 0 && cache_rows <= Index{1} << 40, "cache_rows: expected 0 to 2^40");
  const PredictRequest request{model, data, assignments, columns, top, items, time, out, false, cache_rows};
  Communicator& ranks = world().all();
  run_together(site, [&] {
    await_saving();
    if (is_alone) {
      collectively(ranks, [&] { predict(*make_solo_communicator(), site.device(), request); });
    } else {
      predict(ranks, site.device(), request);
    }
  });
}

std::string inspect_files(const Texts& paths, bool verify) {
  std::string json;
  run_alone(site_of_own(), [&] {
    await_saving();
    json = inspect({.paths = paths, .verify = verify, .as_json = true});
  });
  return json;
}

Options job_for_data(const Texts& patterns, const std::string& label) {
  FirstJob job;
  run_alone(site_of_own(), [&] { job = make_first_job({patterns, label}); });
  for (const std::string& warning : job.warnings) {
    fmt::print(stderr, "shoal: warning: {}\n", warning);
  }
  return Options::from_text(job.toml, "");
}

// The table that all but the last part of a key name. It must be there.
Options table_around(Options table, const Texts& key) {
  for (std::size_t part = 0; part + 1 < key.size(); ++part) {
    if (part > 0 || key.front() != "layers") {
      table = table.table(key[part]);
      continue;
    }
    const std::string& name = key[++part];
    for (Options& layer : table.tables("layers")) {
      if (layer.text("name") == name) {
        table = layer;
      }
    }
  }
  return table;
}

}  // namespace

void bind_jobs(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def_static("from_file", &Options::from_file)
      .def_static("from_text", &Options::from_text)
      .def_static("for_data", &job_for_data)
      .def("clone", &Options::clone)
      .def("set", &Options::set)
      .def("append", &Options::append)
      .def("erase", [](const Options& job, const Texts& key) { table_around(job, key).erase(key.back()); })
      .def("make_absolute",
           [](const Options& job, const Texts& key) { table_around(job, key).paths(key.back()); })
      .def("to_toml", &Options::to_toml);
  module.def("evaluate", &evaluate);
  module.def("export", &export_run);
  module.def("predict", &predict_files);
  module.def("inspect", &inspect_files);
}

}  // namespace shoal::python
