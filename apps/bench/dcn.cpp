#include "shoal/bench/dcn.h"

#include "shoal/bench/id_stream.h"
#include "shoal/bench/model_steps.h"
#include "shoal/framework/batch_builder.h"
#include "shoal/layers/embedding/table_contents.h"

namespace shoal {
namespace {

constexpr Index kTables = 26;
constexpr Index kDim = 128;
constexpr Index kRotation = 16;

Index table_rows(const Device& device) {
  return Index{1} << (device.is_cuda() ? 20 : 16);
}

std::string job_text(const Device& device) {
  std::string tables;
  std::string lookups;
  std::string vectors;
  for (Index table = 0; table < kTables; ++table) {
    tables += fmt::format(R"(
      data.columns.c{0} = {{type = "id"}}
      tables.c{0} = {{dim = {1}, init = "uniform", init_scale = 0.05}})",
                          table, kDim);
    lookups +=
        fmt::format(R"({{name = "e{0}", type = "embedding", inputs = "c{0}", table = "c{0}"}},)", table);
    vectors += fmt::format(R"(, "e{}")", table);
  }
  return fmt::format(R"(
    data.kind = "rows"
    data.columns.label = {{type = "label"}}
    data.columns.numbers = {{type = "number", from = "I1..I13"}}
    {}
    optimizer = {{type = "adagrad", learning_rate = 0.004}}
    train.batch_size = {}
    layers = [{}
      {{name = "bottom", type = "mlp", inputs = "numbers", dims = [512, 256, 128]}},
      {{name = "cross", type = "cross", inputs = ["bottom"{}], layers = 3, rank = 512}},
      {{name = "top", type = "mlp", inputs = "cross", dims = [1024, 1024, 512, 256, 1], activate_last = false}},
      {{name = "loss", type = "binary_cross_entropy", inputs = ["top", "label"]}},
    ])",
                     tables, device.is_cuda() ? 8192 : 1024, lookups, vectors);
}

// "c7" is the column and the table of number 7.
Index number_in(const std::string& name) {
  return std::stoi(name.substr(1));
}

RowColumn random_column(const Field& field, Extent places, Index table_rows, RandomKey key) {
  RowColumn column{field.kind, false, field.width};
  for (Index place = places.begin; place < places.end; ++place) {
    if (field.kind == Field::Kind::bags) {
      column.ids.push_back(scattered_id(number_in(field.name), key.below(place, table_rows)));
      column.offsets.push_back(count_of(column.ids));
    } else if (field.role == Field::Role::label) {
      column.numbers.push_back(key.uniform(place) < 0.25F ? 1 : 0);
    } else {
      for (Index c = 0; c < field.width; ++c) {
        column.numbers.push_back(key.with(place).normal(c));
      }
    }
  }
  return column;
}

class Training final : public TimedJob {
 public:
  Training(Context& context, Options options)
      : TimedJob(context, std::move(options)),
        share_(job().train.batch_size, context.ranks().size(), context.ranks().rank()),
        builder_(context.device(), model().graph().schema(), context.device().is_cuda()) {
    for (Index number = 0; number < kRotation; ++number) {
      RowBlock& rows = batches_.emplace_back(RowBlock{share_.samples()});
      for (const Field& field : model().graph().schema().fields) {
        rows.columns.push_back(random_column(field, share_.parts().front().mine, table_rows(context.device()),
                                             job().seed.with(number).with(field.name)));
      }
    }
  }

  void fill_tables() override {
    for (const Lookup& lookup : model().embeddings().all()) {
      std::vector<Id> ids =
          scattered_ids(number_in(lookup.table().spec().name), 0, table_rows(context().device()));
      std::erase_if(ids, [&](Id id) { return !lookup.owns(id); });
      add_ids(lookup.table(), ids);
    }
  }

  // Operations: three products for each weight. Bytes: a row is read for the lookup; the update reads and
  // writes it and its state, and so those of each weight.
  Work work_of_a_step() override {
    const auto samples = static_cast<double>(share_.samples());
    Work work{5 * sizeof(float) * samples * kTables * kDim};
    for (const Parameter& parameter : model().graph().parameters().all()) {
      const auto weights = static_cast<double>(parameter.rows() * parameter.cols());
      work.operations += parameter.shape.size() == 2 ? 6 * samples * weights : 0;
      work.bytes += 4 * sizeof(float) * weights;
    }
    return work;
  }

 private:
  const Batch& feed(Index step) override {
    return builder_.build(batches_[step % kRotation], share_,
                          {step, 1 / static_cast<float>(share_.batch_size())});
  }

  BatchShare share_;
  BatchBuilder builder_;
  std::vector<RowBlock> batches_;
};

}  // namespace

BenchmarkResult time_dcn_step(Context& context) {
  return time_steps(context, job_text(context.device()),
                    [&](Options options) { return std::make_unique<Training>(context, std::move(options)); });
}

}  // namespace shoal
