#include "shoal/engine/serving/description.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "shoal/engine/list_toml.h"
#include "shoal/framework/error.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

// In place of the file of a side table that the model holds.
constexpr const char* kStoredSide = "/";

const std::vector<std::string>& output_types() {
  static const std::vector<std::string> types{"probability", "value", "dot", "top_items"};  // As in Kind.
  return types;
}

std::vector<ModelNode> take_nodes(Options& options, std::string_view list) {
  std::vector<ModelNode> nodes;
  for (Options& entry : options.tables(list)) {
    const std::string name = entry.text("name");
    const std::vector<std::string> outputs = entry.texts("outputs", std::vector{name});
    nodes.push_back(ModelNode::of(name, entry.texts("inputs"), entry));
    nodes.back().outputs = outputs;
  }
  options.erase(list);
  return nodes;
}

ModelOutput read_output(Options entry) {
  ModelOutput output{entry.text("name"), entry.choice_of("type", output_types(), ModelOutput::Kind::value),
                     entry.texts("inputs"), entry.text("items", "")};
  require(output.inputs.size() == (output.kind == ModelOutput::Kind::dot ? 2U : 1U),
          "{}: wrong number of inputs", entry.where());
  return output;
}

template <class Value, class Read>
std::map<std::string, Value> take_table(Options& options, std::string_view name, const Read& read) {
  std::map<std::string, Value> values;
  Options table = options.table(name);
  for (const std::string& key : table.keys()) {
    values[key] = read(table, key);
  }
  options.erase(name);
  return values;
}

std::vector<std::string> inputs_of(const std::vector<ModelOutput>& outputs) {
  std::vector<std::string> values;
  for (const ModelOutput& output : outputs) {
    values.insert(values.end(), output.inputs.begin(), output.inputs.end());
  }
  return values;
}

}  // namespace

ModelNode ModelNode::of(std::string name, std::vector<std::string> inputs, Options entry) {
  entry = Options::from_text(entry.to_toml(), name);
  for (const char* key : {"name", "inputs", "outputs"}) {
    entry.erase(key);
  }
  return {name,
          entry.text("type"),
          std::move(inputs),
          {name},
          entry.has("table") ? entry.text("table") : "",
          entry.to_toml()};
}

std::string ModelNode::to_toml(std::string_view list) const {
  const std::string several =
      outputs == std::vector{name} ? "" : fmt::format("outputs = {}\n", list_toml(outputs));
  return fmt::format("\n[[{}]]\nname = \"{}\"\ninputs = {}\n{}{}", list, name, list_toml(inputs), several,
                     keys);
}

std::string ModelOutput::type() const {
  return output_types()[static_cast<std::size_t>(kind)];
}

std::string ModelOutput::to_toml() const {
  return fmt::format("\n[[outputs]]\nname = \"{}\"\ntype = \"{}\"\ninputs = {}\n{}", name, type(),
                     list_toml(inputs), items.empty() ? "" : fmt::format("items = \"{}\"\n", items));
}

Trace::Trace(std::span<const ModelNode> all, const std::vector<std::string>& values)
    : columns(values.begin(), values.end()) {
  for (auto node = all.rbegin(); node != all.rend(); ++node) {
    std::size_t wanted = 0;
    for (const std::string& output : node->outputs) {
      wanted += columns.erase(output);
    }
    if (wanted > 0) {
      nodes.push_back(*node);
      columns.insert(node->inputs.begin(), node->inputs.end());
    }
  }
  std::ranges::reverse(nodes);
}

std::vector<std::string> Program::sources() const {
  std::vector<std::string> all;
  for (const ColumnSpec& column : format().columns) {
    for (const std::string& from : column.from) {
      if (column.is_decoded() && !column.constant && std::ranges::count(all, from) == 0) {
        all.push_back(from);
      }
    }
  }
  return all;
}

Description::Description(const std::string& toml, std::string origin,
                         const std::vector<std::string>& assignments, std::map<std::string, StoredSide> sides)
    : origin_(std::move(origin)), job_(read(Options::from_text(toml, origin_), assignments, sides)) {
  RowFormat& format = job_.data.rows ? *job_.data.rows : job_.data.format.features;
  for (ColumnSpec& column : format.columns) {
    if (const auto found = constants_.find(column.name); found != constants_.end()) {
      column.constant = found->second;
    }
  }
  for (SideSpec& side : format.sides) {
    if (side.files == std::vector<std::string>{kStoredSide} && sides.contains(side.name)) {
      side.stored = std::make_shared<const StoredSide>(std::move(sides.at(side.name)));
    }
  }
}

void Description::take_graph(Options& options) {
  nodes_ = take_nodes(options, "layers");
  losses_ = take_nodes(options, "losses");
  std::ranges::transform(options.tables("outputs"), std::back_inserter(outputs_), read_output);
  require(!outputs_.empty(), "{}: the model has no outputs", origin_);
  options.erase("outputs");
  constants_ = take_table<std::string>(
      options, "fixed", [](Options& table, const std::string& key) { return table.text(key); });
  state_.sums = take_table<double>(options, "moments",
                                   [](Options& table, const std::string& key) { return table.number(key); });
  state_.counters = take_table<Index>(
      options, "spelling", [](Options& table, const std::string& key) { return table.integer(key); });
}

Job Description::read(Options options, const std::vector<std::string>& assignments,
                      const std::map<std::string, StoredSide>& sides) {
  take_graph(options);
  // Keys that are taken out show whether an assignment brings them back.
  for (const auto& [name, side] : sides) {
    Options keys = options.table("data").table("side").table(name);
    keys.erase("file");
    keys.text("file", kStoredSide);
  }
  const Job saved(Options::from_text(options.to_toml(), origin_));
  options.table("data").erase("bad_rows");
  for (const std::string& assignment : assignments) {
    options.set(assignment);
  }
  if (saved.data.rows) {
    sets_bad_rows_ = options.table("data").has("bad_rows");
    options.table("data").text("bad_rows", saved.data.rows->skips_bad_rows ? "skip" : "error");
  }
  for (const char* key : {"layers", "tables", "mesh", "optimizer"}) {
    require(!options.has(key), "{}: an exported model has no such key to change", options.where(key));
  }
  Job job(options);
  options.refuse_unknown_keys();
  // New logs may have their ties in a true order.
  Options comparable = Options::from_text(options.to_toml(), origin_);
  comparable.table("data").erase("ties");
  Options(saved.options).table("data").erase("ties");
  for (const JobChange& change : compare_jobs(comparable, saved.options, Reuse::evaluate)) {
    moves_columns_ = moves_columns_ || change.key.ends_with(".from");
  }
  return job;
}

SpareColumns Description::spare_columns(const RowFormat& narrowed) const {
  const auto numbers_of = [](const RowFormat& format, const auto& counts) {
    std::set<Index> numbers;
    for (const ColumnSpec& column : format.columns) {
      for (const std::string& from : column.from) {
        if (column.is_decoded() && short_number(from) > 0 && counts(column)) {
          numbers.insert(short_number(from));
        }
      }
    }
    return numbers;
  };
  const auto any = [](const ColumnSpec& /*column*/) {
    return true;
  };
  const auto is_answer = [this](const ColumnSpec& column) {
    return column.is_numeric() && (column.type <= ColumnSpec::Type::weight ||
                                   std::ranges::any_of(losses_, [&](const ModelNode& loss) {
                                     return std::ranges::count(loss.inputs, column.name) > 0;
                                   }));
  };
  if (!job_.data.rows || moves_columns_) {
    return {};
  }
  const std::set<Index> read = numbers_of(narrowed, any);
  SpareColumns spare;
  std::ranges::set_difference(numbers_of(*job_.data.rows, is_answer), read,
                              std::back_inserter(spare.numbers));
  if (spare.numbers.empty() || read.empty() || spare.numbers.front() > *read.rbegin()) {
    return {};
  }
  const auto width = state_.counters.find(kTrainedWidth);
  spare.whole_width =
      width != state_.counters.end() ? width->second : *numbers_of(*job_.data.rows, any).rbegin();
  return spare;
}

Program Description::narrowed(const std::vector<std::string>& values) const {
  Trace trace(nodes_, values);
  Program program{origin_, job_, std::move(trace.nodes)};
  std::vector<bool> needed;
  for (const ColumnSpec& column : program.format().columns) {
    needed.push_back(trace.columns.contains(column.name));
  }
  program.format().keep_columns(needed, !job_.data.rows);
  return program;
}

Program Description::program_for(std::vector<ModelOutput> outputs,
                                 const std::vector<std::string>& more_columns) const {
  std::vector<std::string> values = inputs_of(outputs);
  values.insert(values.end(), more_columns.begin(), more_columns.end());
  Program program = narrowed(values);
  program.outputs = std::move(outputs);
  RowFormat& format = program.format();
  // A row that is left out would put the scores beside other rows.
  format.skips_bad_rows = format.skips_bad_rows && sets_bad_rows_;
  format.warns_of_empty_rows = true;
  format.spare = spare_columns(format);
  std::ranges::copy_if(
      state_.counters,
      std::inserter(program.job.data.format.precedents, program.job.data.format.precedents.end()),
      [this](const auto& precedent) { return !moves_columns_ || !precedent.first.ends_with("_column"); });
  return program;
}

Program Description::program_to_evaluate() const {
  if (outputs_.front().kind == ModelOutput::Kind::top_items) {
    return program_for(outputs_);
  }
  std::vector<std::string> values;
  for (const ModelNode& loss : losses_) {
    values.insert(values.end(), loss.inputs.begin(), loss.inputs.end());
  }
  const std::vector<Field> fields = job_.data.schema().fields;
  if (job_.eval.group_field >= 0) {
    values.push_back(fields[job_.eval.group_field].name);
  }
  Program program = narrowed(values);
  program.nodes.insert(program.nodes.end(), losses_.begin(), losses_.end());
  if (job_.eval.group_field >= 0) {
    const std::vector<Field> kept = program.job.data.schema().fields;
    program.job.eval.group_field =
        static_cast<int>(std::ranges::find(kept, values.back(), &Field::name) - kept.begin());
  }
  return program;
}

}  // namespace shoal
