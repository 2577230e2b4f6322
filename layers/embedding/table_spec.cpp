#include "shoal/layers/embedding/table_spec.h"

#include <charconv>

#include "shoal/framework/graph_loader.h"

namespace shoal {
namespace {

constexpr Index kLongestIdle = Index{1} << 40;

Initializer read_initializer(Options& options) {
  const std::string init =
      options.choice("init", {"truncated_normal", "normal", "uniform"}, "truncated_normal");
  const double scale = options.number("init_scale", 0.02, {0, 1e6});
  if (init == "normal") {
    return Initializer::normal(scale);
  }
  return init == "uniform" ? Initializer::uniform(scale) : Initializer::truncated_normal(scale);
}

DType read_precision(Options& options, std::string_view key) {
  return options.choice(key, {"fp32", "bf16"}, "fp32") == "bf16" ? DType::bf16 : DType::f32;
}

// "90s", "1.5h", "30d".
Index read_seconds(const std::string& text, const std::string& where) {
  static const std::map<std::string_view, double> kUnits{
      {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}, {"w", 604800}};
  double amount = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, amount);
  const auto unit = kUnits.find({rest != end && *rest == ' ' ? rest + 1 : rest, end});
  require(
      error == std::errc{} && unit != kUnits.end(),
      R"({}: expected a whole number, "never", or a duration such as "30d" in s, m, h, d or w; found "{}")",
      where, text);
  const double seconds = amount * unit->second;
  require(seconds >= 0 && seconds <= kLongestIdle, "{}: a duration lies between 0 and 2^40 seconds", where);
  // Clocks count whole seconds, so no idle time lies between this and the fraction.
  return static_cast<Index>(std::floor(seconds + 1e-6));
}

void read_evictor(Options& options, TableSpec& spec) {
  spec.clock = options.choice_of("evict_clock", {"step", "data", "wall"}, spec.clock);
  spec.evict_every = options.integer("evict_every", spec.evict_every, {1, kLongestIdle});
  if (options.has("evict_after") && !options.has_text("evict_after")) {
    spec.evict_after = options.integer("evict_after", {}, {0, kLongestIdle});
  } else if (const std::string text = options.text("evict_after", "never"); text != "never") {
    spec.evict_after = read_seconds(text, options.where("evict_after"));
    require(
        spec.clock != TableSpec::Clock::step,
        R"({}: a duration needs evict_clock = "data" or "wall"; the clock "step" takes a number of steps)",
        options.where("evict_after"));
  }
}

void read_limits(Options& options, TableSpec& spec) {
  spec.admit_count = options.integer("admit_count", 1, {1, Index{1} << 30});
  spec.sketch_bytes = options.integer("sketch_bytes", 0, {0, Index{1} << 40});
  require(spec.sketch_bytes == 0 || spec.sketch_bytes >= 64, "{}: a sketch has at least 64 bytes",
          options.where("sketch_bytes"));
  require(spec.sketch_bytes == 0 || spec.admit_count > 1, "{}: a sketch needs an admit_count above 1",
          options.where("sketch_bytes"));
  if (const Index limit = options.integer("max_rows", 0, {0}); limit > 0) {
    spec.max_rows = limit;
  }
  spec.on_full = options.choice_of("on_full", {"error", "lru", "lfu"}, spec.on_full);
  require(spec.on_full == TableSpec::OnFull::error || spec.max_rows,
          "{}: set max_rows too, or the table is never full", options.where("on_full"));
}

void read_sharding(Options& options, TableSpec& spec) {
  std::vector<std::string> names(kShardingNames.begin(), kShardingNames.end());
  names.emplace_back("auto");
  const auto chosen = options.choice_of("sharding", names, static_cast<std::size_t>(spec.sharding));
  spec.chooses_sharding = chosen + 1 == names.size();
  spec.sharding = spec.chooses_sharding ? Sharding::hashed : static_cast<Sharding>(chosen);
  if (options.has("expected_rows")) {
    spec.expected_rows = options.integer("expected_rows", {}, {1, Index{1} << 40});
  }
}

void read_origin(Options& options, TableSpec& spec) {
  const std::vector<std::string> files = options.paths("start_from");
  require(files.size() <= 1, "{}: expected one file", options.where("start_from"));
  spec.start_from = files.empty() ? "" : files.front();
  spec.frozen = options.flag("frozen", false);
  require(!spec.frozen || !files.empty(),
          "{}: a frozen table takes in no ids, so name its vectors in start_from", options.where("frozen"));
  require(!spec.frozen || (spec.admit_count == 1 && !spec.evict_after && !spec.max_rows),
          "{}: a frozen table never changes, so it takes no admit_count, evict_after or max_rows",
          options.where("frozen"));
}

}  // namespace

TableSpec read_table_spec(const std::string& name, Options options, const UpdateRule& default_rule) {
  require_plain_name(name, options.where());
  TableSpec spec{name, options.integer("dim", {}, {1, kMostWidth}), read_initializer(options)};
  // With no table of its own, none is stored either, so that it keeps following [optimizer].
  spec.rule =
      options.has("optimizer") ? read_update_rule(options.table("optimizer"), &default_rule) : default_rule;
  spec.precision = read_precision(options, "precision");
  spec.wire = read_precision(options, "wire");
  read_sharding(options, spec);
  spec.cache_rows = options.integer("cache_rows", 0, {0, Index{1} << 30});
  read_evictor(options, spec);
  read_limits(options, spec);
  read_origin(options, spec);
  return spec;
}

}  // namespace shoal
