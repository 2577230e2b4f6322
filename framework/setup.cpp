#include <algorithm>

#include "shoal/framework/graph.h"
#include "shoal/framework/layer.h"
#include "shoal/framework/wording.h"

namespace shoal {

NodeInfo& Setup::node() const {
  return graph_.data_.nodes[node_];
}

const ValueInfo& Setup::input_info(int input) const {
  return graph_.info(node().inputs.at(input));
}

void Setup::warn(std::string_view warning) {
  graph_.warn(where_, warning);
}

int Setup::input_count() const {
  return static_cast<int>(node().inputs.size());
}

void Setup::expect_inputs(int count) const {
  require(input_count() == count, "expected {}, got {}", counted(count, "input"), input_count());
}

const std::string& Setup::input_name(int input) const {
  return input_info(input).name;
}

std::string Setup::describe(RowSpace space) const {
  if (graph_.schema().has_candidates() && space.is_tokens()) {
    constexpr std::array<const char*, kViews> kRows{"event", "assembled token",
                                                    R"(candidate (from a layer of type "candidates"))"};
    return fmt::format("a vector for each {}", kRows[static_cast<std::size_t>(space.view)]);
  }
  return space.is_tokens()
             ? "one vector for each example"
             : fmt::format("a vector for each entry of '{}'", graph_.schema().fields[space.bag_field].name);
}

Index Setup::input_width(int input, std::optional<RowSpace> space) const {
  ValueInfo& info = graph_.data_.values[node().inputs.at(input).index];
  info.converted = input_is(input, Field::Kind::numbers);
  require(
      info.is_matrix(),
      "input '{}' is a column of the data, but vectors are needed here; pass it through an embedding layer",
      info.name);
  const RowSpace needed = space.value_or(space_);
  require(info.space == needed, "input '{}' has {}, but {} is needed here", info.name, describe(info.space),
          describe(needed));
  return info.width;
}

Index Setup::common_input_width() const {
  const Index width = input_width(0);
  for (int input = 1; input < input_count(); ++input) {
    require(input_width(input) == width, "'{}' has width {}, but '{}' has width {}", input_name(0), width,
            input_name(input), input_width(input));
  }
  return width;
}

DType Setup::widest_input_type() const {
  const bool has_fp32 = std::ranges::any_of(
      node().inputs, [this](Value input) { return graph_.info(input).type == DType::f32; });
  return has_fp32 ? DType::f32 : graph_.settings().compute_type;
}

bool Setup::input_is(int input, Field::Kind kind) const {
  const ValueInfo& info = input_info(input);
  return info.is_field() && graph_.schema().fields[info.field].kind == kind;
}

int Setup::id_field(int input) const {
  require(input_is(input, Field::Kind::ids), "input '{}' must be a column of ids", input_name(input));
  return input_info(input).field;
}

int Setup::bag_field(int input) const {
  require(input_is(input, Field::Kind::bags), "input '{}' must be a column of ids", input_name(input));
  return input_info(input).field;
}

int Setup::number_field(int input, Field::Role role) const {
  constexpr std::array kTypes{R"("number" or "label")", R"("label")", R"("weight")"};  // As in Field::Role.
  const ValueInfo& info = input_info(input);
  const bool fits = input_is(input, Field::Kind::numbers) &&
                    (role == Field::Role::feature || graph_.schema().fields[info.field].role == role);
  require(fits, "input '{}' must be a column of type {}", info.name, kTypes[static_cast<std::size_t>(role)]);
  require(info.width == 1, "input '{}' has {} numbers in a row, but one is needed here", info.name,
          info.width);
  return info.field;
}

int Setup::field_named(std::string_view name) const {
  const Value value = graph_.find(name);
  require(value.exists() && graph_.info(value).is_field(), "the data has no column '{}'", name);
  return graph_.info(value).field;
}

void Setup::output(Index width, std::optional<DType> type, std::optional<RowSpace> space) {
  graph_.data_.values.push_back(
      {node().name, width, type.value_or(graph_.settings().compute_type), space.value_or(space_)});
  node().output = {static_cast<int>(graph_.data_.values.size()) - 1};
}

void Setup::works_on_sequences() {
  space_ = {.view = node().space.view == View::assembled ? View::assembled : View::events};
  node().reads_sequences = true;
}

void Setup::assembles(const Assembly& assembly) {
  require(!graph_.data_.assembly, "another layer has assembled the tokens already, and a job has one such");
  graph_.data_.assembly = assembly;
}

void Setup::draws_targets(Index count) {
  graph_.data_.drawn_targets = std::max(graph_.data_.drawn_targets, count);
}

void Setup::output_is_never_negative() {
  graph_.data_.values[node().output.index].never_negative = true;
}

void Setup::output_has_sections() {
  graph_.data_.values[node().output.index].has_sections = true;
}

void Setup::spelled_as(std::string_view type, std::string_view keys) {
  node().spelling = fmt::format("type = \"{}\"\n{}", type, keys);
}

Index Setup::tensor_ranks() const {
  return graph_.tensor_ranks();
}

Index Setup::expert_ranks() const {
  return graph_.settings().keys.expert;
}

void Setup::keep_input(int input) {
  node().kept_inputs.push_back(input);
}

void Setup::keep_output() {
  node().keeps_output = true;
}

void Setup::passes_gradient_to(int input) {
  node().passes_gradient = input;
}

Parameter Setup::describe(std::string_view name, std::vector<Index> shape, Initializer initializer) const {
  return {fmt::format("{}.{}", node().name, name), std::move(shape), initializer, node_};
}

Parameter& Setup::parameter(std::string_view name, std::vector<Index> shape, Initializer initializer) {
  return graph_.parameters().add(describe(name, std::move(shape), initializer));
}

const Parameter& Setup::statistic(std::string_view name, std::vector<Index> shape, Initializer initializer) {
  return graph_.statistics().add(describe(name, std::move(shape), initializer));
}

Scratch Setup::scratch(Index width, Lifetime lifetime, std::optional<DType> type) {
  node().scratch.push_back({width, type.value_or(graph_.settings().compute_type), lifetime});
  return {static_cast<int>(node().scratch.size()) - 1};
}

Scratch Setup::split_scratch(Index width, Lifetime lifetime, std::optional<DType> type) {
  const Scratch added = scratch(width, lifetime, type);
  node().scratch.back().is_split = true;
  return added;
}

DrawSite Setup::draw_site(std::string_view name) const {
  const std::string full_name = fmt::format("{}.{}", node().name, name);
  return {full_name, graph_.settings().seed.with("draws").with(full_name)};
}

}  // namespace shoal
