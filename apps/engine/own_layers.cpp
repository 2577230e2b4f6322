#include "shoal/engine/own_layers.h"

#include <algorithm>
#include <cctype>
#include <mutex>

#include "shoal/engine/serving/node_types.h"
#include "shoal/layers/dense/concat.h"
#include "shoal/layers/registry.h"

namespace shoal {
namespace {

// Jobs, resumes and exports give these a meaning for every layer.
constexpr std::array<std::string_view, 6> kReservedKeys{"name",    "type",  "inputs",
                                                        "outputs", "table", "recompute"};

struct Registration {
  LayerType type;
  std::string origin;
};
using Registrations = std::map<std::string, Registration>;

std::mutex of_registrations;
Registrations& registrations() {
  static Registrations all;
  return all;
}

Registrations current_registrations() {
  const std::scoped_lock lock(of_registrations);
  return registrations();
}

// Holds a user's layer to what the public interface can express.
class OwnLayer final : public Layer {
 public:
  OwnLayer(Setup& setup, const LayerType& type, Options& keys) {
    setup.works_on_any_rows();
    layer_ = type.make(setup, keys);
    const NodeInfo& node = setup.graph().data().nodes.back();
    setup.require(node.output.exists(), R"(the constructor of type "{}" did not call Setup::output)",
                  type.name);
    setup.require(setup.graph().info(node.output).width > 0, R"(the output of type "{}" has no columns)",
                  type.name);
    setup.require(!node.reads_sequences || setup.graph().schema().has_sequences(),
                  R"(a layer of type "{}" needs data.kind = "events", but this job's is "rows")", type.name);
    // This also makes a matrix of a column whose width the layer has not asked for.
    for (int input = 0; input < setup.input_count(); ++input) {
      setup.input_width(input);
    }
  }

  void forward(const Pass& pass) override { layer_->forward(pass); }
  void backward(const Pass& pass) override { layer_->backward(pass); }

 private:
  std::unique_ptr<Layer> layer_;
};

Value make_registered(LayerSpec& spec) {
  return add_own_layer(spec, current_registrations().at(spec.options.text("type")).type);
}

bool is_type_letter(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.';
}

}  // namespace

void require_well_formed(const LayerType& type) {
  require(!type.name.empty() && std::ranges::all_of(type.name, is_type_letter),
          R"(the name of the type "{}" must consist of letters, digits, '_', '-' and '.')",
          printable(type.name));
  require(type.make != nullptr, R"(the type "{}" has no `make`)", type.name);
  require(!type.examples.empty(), R"(the type "{}" has no `examples`)", type.name);
  for (const KeyMeaning& key : type.keys) {
    require(std::ranges::count(kReservedKeys, key.key) == 0,
            R"(the type "{}" cannot have a key '{}', which Shoal reads itself)", type.name, key.key);
  }
}

void add_own_types(const std::vector<LayerType>& types, const std::string& origin) {
  const std::scoped_lock lock(of_registrations);
  Registrations all = registrations();
  for (const LayerType& type : types) {
    require_well_formed(type);
    require(!builtin_layers().contains(type.name) && !node_types().contains(type.name),
            R"(the type "{0}" is taken by Shoal; choose a name with a dot, such as "mine.{0}")", type.name);
    const Registration& first = all.try_emplace(type.name, Registration{type, origin}).first->second;
    require(first.type.make == type.make, R"(the type "{}" is taken by {})", type.name, first.origin);
  }
  registrations() = std::move(all);
}

void register_layer(const LayerType& type) {
  add_own_types({type}, "this program");
}

std::vector<LayerType> own_types() {
  std::vector<LayerType> types;
  for (const auto& [name, registration] : current_registrations()) {
    types.push_back(registration.type);
  }
  return types;
}

LayerRegistry with_own_types(LayerRegistry builtin) {
  for (const auto& [name, registration] : current_registrations()) {
    builtin.emplace(name, make_registered);
  }
  return builtin;
}

Value add_own_layer(LayerSpec& spec, const LayerType& type) {
  // A logit stays in fp32 in a bf16 job, and the operands of a product must share their type.
  for (std::size_t i = 0; i < spec.inputs.size(); ++i) {
    const std::string part = fmt::format("{}.{}", spec.name, i + 1);
    spec.inputs[i] = joined_inputs({spec.graph, part, {spec.inputs[i]}, spec.options});
  }
  return spec.add<OwnLayer>(type, spec.options);
}

}  // namespace shoal
