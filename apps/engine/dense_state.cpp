#include "shoal/engine/dense_state.h"

#include <algorithm>

#include "shoal/framework/shape.h"

namespace shoal {
namespace {

using Holding = Parameter::Holding;

class Gatherer {
 public:
  Gatherer(Context& context, const MeshKeys& keys)
      : context_(context),
        is_spread_(keys.pipeline * keys.expert * keys.tensor > 1 || keys.shards_optimizer) {}

  // With `is_share`, the piece has zeros for what the other ranks along the data axis have.
  std::vector<float> whole(const Parameter& parameter, const std::function<std::vector<float>()>& read_piece,
                           bool is_share) const {
    if (!is_spread_ && !context_.is_first()) {
      return {};
    }
    std::vector<float> values(element_count(parameter.shape));
    const bool gives =
        (is_share || context_.copies(parameter.is_spread()).rank() == 0) &&
        (parameter.holding == Holding::split || context_.groups().along(kTensorAxis).rank() == 0);
    if (gives) {
      const std::vector<float> mine = read_piece();
      const std::vector<Index> places = parameter.places();
      for (std::size_t i = 0; i < places.size(); ++i) {
        values[places[i]] = mine[i];
      }
    }
    if (is_spread_) {
      // One rank gives each number and the others zero bits, so a sum of integers moves it unchanged.
      context_.ranks().all_reduce(values.data(), count_of(values), DType::i32, Reduction::sum);
    }
    if (!context_.is_first()) {
      return {};
    }
    return values;
  }

  DenseRecord record_of(const Parameter& parameter, const ParameterStore& store) const {
    const auto read = [&] {
      return read_tensor(context_.device(), parameter.within(store.values()));
    };
    return {parameter.name, parameter.shape, whole(parameter, read, false)};
  }

 private:
  Context& context_;
  bool is_spread_;
};

void load_states(const DenseRecord& record, const Parameter& parameter, DenseOptimizer& optimizer) {
  const std::vector<std::string> states = optimizer.rule().state_names();
  const bool same_state =
      record.state.size() == states.size() &&
      std::ranges::all_of(states, [&](const std::string& state) { return record.state.contains(state); });
  require(same_state, "optimizer.type: the checkpoint holds the state of another optimizer");
  const std::vector<Index> places = parameter.places();
  std::vector<float> piece(places.size());
  for (std::size_t state = 0; state < states.size(); ++state) {
    const std::vector<float>& whole = record.state.at(states[state]);
    std::ranges::transform(places, piece.begin(), [&](Index place) { return whole[place]; });
    optimizer.write_state(state, parameter, piece);
  }
}

}  // namespace

std::vector<DenseRecord> gather_dense(Context& context, Model& model) {
  const MeshKeys& keys = model.graph().settings().keys;
  const Gatherer gatherer(context, keys);
  const std::vector<std::string> states = model.rule().state_names();
  std::vector<DenseRecord> records;
  for (const Parameter& parameter : model.graph().parameters().all()) {
    DenseRecord& record = records.emplace_back(gatherer.record_of(parameter, model.graph().parameters()));
    for (std::size_t state = 0; state < states.size(); ++state) {
      const auto read = [&] {
        return model.optimizer_of(parameter).read_state(state, parameter);
      };
      record.state[states[state]] = gatherer.whole(parameter, read, keys.shards_optimizer);
    }
  }
  for (const Parameter& statistic : model.graph().statistics().all()) {
    records.push_back(gatherer.record_of(statistic, model.graph().statistics()));
  }
  return records;
}

DenseRecord saved_record(const Parameter& parameter, std::optional<DenseRecord> record) {
  if (!record || record->shape != parameter.shape) {
    refuse("the checkpoint has no parameter '{}' of the shape that its job needs", parameter.name);
  }
  return std::move(*record);
}

// One at a time, since all of them may be many times a rank's share.
void load_dense(const CheckpointLoader& checkpoint, Model& model) {
  ParameterStore& store = model.graph().parameters();
  for (const Parameter& parameter : store.all()) {
    const DenseRecord record = saved_record(parameter, checkpoint.dense(parameter.name));
    store.assign(parameter, record.values);
    load_states(record, parameter, model.optimizer_of(parameter));
  }
  for (const Parameter& statistic : model.graph().statistics().all()) {
    model.graph().statistics().assign(statistic,
                                      saved_record(statistic, checkpoint.dense(statistic.name)).values);
  }
}

}  // namespace shoal
