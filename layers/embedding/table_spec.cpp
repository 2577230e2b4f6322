#include "shoal/framework/graph_loader.h"
#include "shoal/layers/embedding/table.h"

namespace shoal {

TableSpec read_table_spec(const std::string& name, Options options, const UpdateRule& default_rule) {
  require_plain_name(name, options.where());
  TableSpec spec{name, options.integer("dim", {}, {1, kMostWidth})};
  const std::string init =
      options.choice("init", {"truncated_normal", "normal", "uniform"}, "truncated_normal");
  const double scale = options.number("init_scale", 0.02, {0, 1e6});
  spec.initializer = Initializer::truncated_normal(scale);
  if (init == "normal") {
    spec.initializer = Initializer::normal(scale);
  } else if (init == "uniform") {
    spec.initializer = Initializer::uniform(scale);
  }
  // With no table of its own, none is stored either, so that it keeps following [optimizer].
  spec.rule =
      options.has("optimizer") ? read_update_rule(options.table("optimizer"), &default_rule) : default_rule;
  return spec;
}

}  // namespace shoal
