// Small models on random events, for tests of whole steps.
#pragma once

#include <fmt/format.h>

#include <map>
#include <numeric>

#include "shoal/engine/batch_feeder.h"
#include "shoal/engine/dataset.h"
#include "shoal/engine/model.h"
#include "shoal/framework/shape.h"
#include "shoal/layers/embedding/table_contents.h"
#include "support/devices.h"
#include "support/event_logs.h"
#include "support/numbers.h"
#include "support/scratch_folder.h"
#include "support/table_reader.h"

namespace shoal::testing {

// This rank by itself, whatever the test program's size.
inline Context& solo_context(const std::string& device) {
  auto& alone = kept<Communicator>("solo", [] { return make_solo_communicator(); });
  Device& chosen = device_named(device);
  return kept<Context>("solo context " + device, [&] { return std::make_unique<Context>(alone, chosen); });
}

inline Context& world_context(const std::string& device) {
  Device& chosen = device_named(device);
  return kept<Context>("context " + device, [&] { return std::make_unique<Context>(world().all(), chosen); });
}

// All ranks, on the mesh that a job has after these assignments.
inline Context& mesh_context(const std::string& device, const std::vector<std::string>& assignments) {
  Options job;
  for (const std::string& assignment : assignments) {
    if (assignment.starts_with("mesh.")) {
      job.set(assignment);
    }
  }
  const MeshKeys keys(job.table("mesh"));
  Device& chosen = device_named(device);
  const ProcessMesh mesh = keys.mesh_of(world().all().size());
  return kept<Context>(fmt::format("context {} {} {}", device, mesh.to_string(), keys.expert),
                       [&] { return std::make_unique<Context>(world().all(), chosen, keys); });
}

// Meshes for the test program's ranks, other than one data axis.
inline std::vector<std::vector<std::string>> other_meshes() {
  const int ranks = world().all().size();
  if (ranks == 4) {
    return {{"mesh.tensor=2", "mesh.ranks=[2, 0, 3, 1]"},
            {"mesh.tensor=2", "mesh.pipeline=2"},
            {"mesh.pipeline=2", "mesh.chunks=2"}};
  }
  return {{fmt::format("mesh.tensor={}", ranks)}, {fmt::format("mesh.pipeline={}", ranks)}};
}

// Users whose training histories have these lengths, over items with scattered ids.
inline EventLog random_events(const std::vector<Index>& lengths, Index items) {
  const RandomKey key(7);
  EventLog log;
  for (Index item = 0; item < items; ++item) {
    log.catalogue.push_back(static_cast<Id>(key.with("id").bits64(item)));
  }
  std::sort(log.catalogue.begin(), log.catalogue.end());
  std::int64_t time = 1'700'000'000;
  for (const Index length : lengths) {
    for (Index event = 0; event < length + 2; ++event) {
      const Index number = count_of(log.items);
      time += static_cast<std::int64_t>(std::exp(14 * key.with("gap").uniform(number) - 3));
      log.times.push_back(time);
      log.items.push_back(log.catalogue[key.with("item").below(number, items)]);
    }
    log.users.push_back(count_of(log.users));
    log.offsets.push_back(count_of(log.items));
  }
  return log;
}

inline Options changed_job(const std::string& text, const std::vector<std::string>& assignments) {
  Options job = Options::from_text(text, "test job");
  for (const std::string& assignment : assignments) {
    job.set(assignment);
  }
  return job;
}

// `layers` lead from "items", of width `dim`, to "body", of the same width.
inline Options small_job(std::string_view layers, Index dim,
                         const std::vector<std::string>& assignments = {}) {
  return changed_job(fmt::format(R"(
    data = {{kind = "events", max_history = 200}}
    train = {{precision = "fp32"}}
    tables.item = {{dim = {}, init = "uniform", init_scale = 1}}
    layers = [
      {{name = "items", type = "embedding", inputs = ["item"], table = "item"}},
      {},
      {{name = "loss", type = "sampled_softmax", inputs = ["body", "next_item"], table = "item", negatives = 5, temperature = 1}},
    ])",
                                 dim, layers),
                     assignments);
}

// `layers` lead to "body", which has a row for each candidate, from "items" and "actions", of width `dim`.
inline Options small_ranking_job(std::string_view layers, Index dim,
                                 const std::vector<std::string>& assignments = {}) {
  return changed_job(fmt::format(R"(
    data.candidates = 3
    data.stride = 0
    data.columns.liked = {{type = "label"}}
    data.columns.rating = {{type = "number"}}
    data.columns.place = {{type = "id", known_ahead = true}}
    train = {{precision = "fp32"}}
    tables.item = {{dim = {0}, init = "uniform", init_scale = 1}}
    layers = [
      {{name = "items", type = "embedding", inputs = ["item"], table = "item"}},
      {{name = "actions", type = "linear", inputs = ["liked", "rating"], dim = {0}}},
      {1},
      {{name = "logit", type = "linear", inputs = ["body"], dim = 1}},
      {{name = "loss", type = "binary_cross_entropy", inputs = ["logit", "liked"]}},
    ])",
                                 dim, layers),
                     assignments);
}

// For such a job. Each user gets three more events, which are held out.
inline std::string as_rated_events(const EventLog& log) {
  std::string text = "user,item,time,liked,rating,place\n";
  for (Index user = 0; user < count_of(log.users); ++user) {
    for (Index event = log.offsets[user] + 2; event < log.offsets[user + 1] + 3; ++event) {
      const Index known = std::min(event, log.offsets[user + 1] - 1);
      const RandomKey key = RandomKey(9).with(event);
      text += fmt::format("{},{},{},{},{},{}\n", user, log.items[known], log.times[known] + event - known,
                          key.below(0, 2), key.uniform(1), key.below(2, 3));
    }
  }
  return text;
}

// `layers` lead to "body" from the columns, or from "items", the vectors of width `dim` of the column "id".
inline Options small_row_job(std::string_view layers, Index dim,
                             const std::vector<std::string>& assignments = {}) {
  return changed_job(fmt::format(R"(
    data.kind = "rows"
    data.columns.label = {{type = "label"}}
    data.columns.weight = {{type = "weight"}}
    data.columns.rating = {{type = "number"}}
    data.columns.numbers = {{type = "number", from = "n1..n3"}}
    data.columns.id = {{type = "id"}}
    data.columns.group = {{type = "id", from = "g1..g3"}}
    data.columns.list = {{type = "id_list", separator = "|", weight_separator = ":"}}
    train = {{precision = "fp32"}}
    tables.item = {{dim = {}, init = "uniform", init_scale = 1}}
    layers = [
      {{name = "items", type = "embedding", inputs = ["id"], table = "item"}},
      {},
      {{name = "logit", type = "linear", inputs = ["body"], dim = 1}},
      {{name = "loss", type = "binary_cross_entropy", inputs = ["logit", "label", "weight"]}},
    ])",
                                 dim, layers),
                     assignments);
}

// Each bag is now and then empty, and a list has up to four ids.
inline RowBlock random_rows(const BatchSchema& schema, Index rows, Index items) {
  RowBlock block{rows};
  for (const Field& field : schema.fields) {
    const bool is_list = field.name == "list";
    RowColumn& column = block.columns.emplace_back(RowColumn{field.kind, is_list, field.width});
    const RandomKey key = RandomKey(7).with(field.name);
    for (Index i = 0; field.kind == Field::Kind::numbers && i < rows * field.width; ++i) {
      const float number = field.role == Field::Role::feature ? key.normal(i) : 2 * key.uniform(i);
      column.numbers.push_back(field.role == Field::Role::label ? std::floor(number) : number);
    }
    for (Index row = 0; field.kind == Field::Kind::bags && row < rows; ++row) {
      const Index size = std::min<Index>((row + 2) % 5, is_list ? 4 : 1);
      for (Index i = 0; i < size; ++i) {
        column.ids.push_back(key.with(row).below(i, items));
        column.weights.resize(is_list ? column.ids.size() : 0, 0.5F + key.with(row).uniform(i));
      }
      column.offsets.push_back(count_of(column.ids));
    }
  }
  return block;
}

using RowsById = std::map<Id, std::vector<float>>;

// A model whose every batch is all training samples of a log, or all of some rows. `pad` pads a CPU's batches
// as a GPU's are.
struct SmallModel {
  SmallModel(Context& where, Options options, const EventLog& events, bool pad = false)
      : context(where), job(std::move(options)), model(where, job) {
    const Dataset& all =
        job.data.samples.is_ranking() ? take_for_ranking(events) : take_for_retrieval(events);
    feeder.emplace(where, model.graph(), all.features(), job.train.micro_batches, pad);
    members.resize(all.train().size());
    std::iota(members.begin(), members.end(), 0);
    feed = [this](Index step) {
      return &feeder->feed(data->train(), members, step);
    };
    if (job.data.samples.is_ranking()) {
      find_gradients();  // Admits the ids.
    }
  }

  SmallModel(Context& where, Options options, Index rows, Index items, bool pad = false)
      : context(where), job(std::move(options)), model(where, job) {
    const BatchShare share(rows, where.data_group().size(), where.data_group().rank(),
                           job.train.micro_batches);
    const RowBlock all = random_rows(model.graph().schema(), rows, items);
    RowBlock mine = all;
    mine.clear();
    for (const BatchShare::Part& part : share.parts()) {
      for (Index place = part.mine.begin; place < part.mine.end; ++place) {
        mine.append(all, place);
      }
    }
    const auto builder =
        std::make_shared<BatchBuilder>(device(), model.graph().schema(), pad || device().is_cuda());
    feed = [=](Index step) {
      return &builder->build(mine, share, {step, 1 / static_cast<float>(rows)});
    };
    find_gradients();  // Admits the ids.
  }

  Device& device() const { return context.device(); }
  ParameterStore& store() { return model.graph().parameters(); }
  Table& table() { return model.embeddings().all().front().table(); }
  const Batch& batch(Index step = 1) { return *feed(step); }

  // Returns the loss, and leaves the gradients of this rank's rows in `row_gradients`.
  double find_gradients() {
    const Batch& fed = batch();
    model.stages().bind(fed, true);
    model.graph().poison_buffers();
    const RowGradients rows = model.find_gradients(fed).front();
    const Index live = download(device(), rows.live_rows, 1).front();
    const std::vector<float> values = read_tensor(device(), rows.gradients.slice(0, live));
    const std::vector<Id> ids = download(device(), rows.ids, live);
    const Index dim = rows.gradients.cols;
    row_gradients.clear();
    for (Index r = 0; r < live; ++r) {
      row_gradients[ids[r]].assign(values.begin() + r * dim, values.begin() + (r + 1) * dim);
    }
    double loss = context.speaks_for_stage() ? download(device(), model.graph().loss(), 1).front() : 0;
    context.ranks().all_reduce(&loss, 1, DType::f64, Reduction::sum);
    return loss;
  }

  double train_step(Index step) {
    model.train_step(batch(step));
    return model.latest_losses(step, 1).front();
  }

  // These two are collective, and give the whole parameter's. It may be that of another model of the job.
  std::vector<float> values(const Parameter& parameter) { return whole(parameter.name, store().values()); }
  std::vector<float> gradient(const Parameter& parameter) {
    return whole(parameter.name, store().gradients());
  }

  // Side by side, with zeros for an id that got none.
  std::vector<float> gradients_of_rows(const std::vector<Id>& ids) {
    std::vector<float> all;
    for (const Id id : ids) {
      std::vector<float> row = row_gradients[id];
      row.resize(table().spec().dim);
      all.insert(all.end(), row.begin(), row.end());
    }
    return all;
  }

  Context& context;
  Job job;
  Model model;
  std::function<const Batch*(Index step)> feed;
  RowsById row_gradients;
  // Of a log.
  std::optional<Dataset> data;
  std::optional<BatchFeeder> feeder;
  std::vector<Index> members;

 private:
  // Also expects all copies of a number to have the same bits.
  std::vector<float> whole(const std::string& name, float* array) {
    const Parameter& parameter = *std::ranges::find(store().all(), name, &Parameter::name);
    const std::vector<float> mine = read_tensor(device(), parameter.within(array));
    const std::vector<Index> places = parameter.places();
    std::vector<float> all(element_count(parameter.shape), -INFINITY);
    for (std::size_t i = 0; i < places.size(); ++i) {
      all[places[i]] = mine[i];
    }
    context.ranks().all_reduce(all.data(), count_of(all), DType::f32, Reduction::max);
    for (std::size_t i = 0; i < places.size(); ++i) {
      EXPECT_EQ(all[places[i]], mine[i]) << name;
    }
    return all;
  }

  const Dataset& take_for_ranking(const EventLog& events) {
    const ScratchFolder folder;
    job.data.train = {folder.write("log.csv", as_rated_events(events))};
    return data.emplace(context.ranks(), job);
  }

  // The catalogue may have items that do not occur.
  const Dataset& take_for_retrieval(const EventLog& events) {
    const Dataset& all =
        data.emplace(context.ranks(), job, [&](const EventMemory& /*memory*/, const TakeUser& take) {
          events.hand_over(context.ranks(), take);
          return LogSummary{};
        });
    const std::vector<Id>& counted = all.catalogue().items;
    std::vector<float> shares;
    for (const Id item : events.catalogue) {
      const auto found = std::ranges::find(counted, item);
      shares.push_back(found == counted.end() ? 0 : all.catalogue().shares[found - counted.begin()]);
    }
    model.set_catalogue(events.catalogue, shares);
    return all;
  }
};

}  // namespace shoal::testing
