// Whole models against vectors from the HSTU paper's own code.
#include "golden/vectors.h"
#include "shoal/engine/retrieval_evaluator.h"
#include "support/models.h"

namespace shoal::testing {
namespace {

constexpr double kTolerance = 2e-4;

Options job_of(const Vectors& vectors, const std::string& kernels) {
  const Index dim = count_of(vectors.floats("y")) / count_of(vectors.integers("ids"));
  const double length = vectors.number("max_seq_len");
  const std::string encoder =
      vectors.number("sasrec") != 0
          ? fmt::format(R"(type = "sasrec", feed_forward_dim = {})", vectors.floats("l0_ff1_b").size())
          : fmt::format(R"(type = "hstu", attention_dim = {}, hidden_dim = {}, max_length = {})",
                        vectors.number("attention_dim"), vectors.number("hidden_dim"), length);
  const std::string layers = fmt::format(R"(
    {{name = "positioned", type = "learned_position", inputs = ["items"], max_length = {0}, dropout = {1}}},
    {{name = "encoder", inputs = ["positioned"], {2}, blocks = {3}, heads = {4}, dropout = {1}}},
    {{name = "body", type = "unit_norm", inputs = ["encoder"]}})",
                                         length, vectors.number("dropout"), encoder,
                                         vectors.number("num_layers"), vectors.number("num_heads"));
  return small_job(layers, dim,
                   {"kernels=" + kernels, "optimizer.betas=[0.9, 0.98]",
                    fmt::format("data.max_history={}", vectors.number("max_history")),
                    fmt::format("layers.loss.temperature={}", vectors.number("temperature")),
                    fmt::format("layers.loss.negatives={}",
                                vectors.integers("negatives").size() / vectors.integers("ids").size())});
}

EventLog events_of(const Vectors& vectors) {
  EventLog log;
  log.offsets = vectors.integers("event_offsets");
  log.users.resize(log.offsets.size() - 1);
  std::iota(log.users.begin(), log.users.end(), 0);
  log.items = vectors.integers("event_ids");
  log.times = vectors.integers("event_times");
  log.catalogue = vectors.integers("catalogue");
  return log;
}

// Ours is "encoder.BLOCK.PART", and the file's is "lBLOCK_NAME".
std::string name_in_file(const std::string& parameter, bool sasrec) {
  if (parameter == "positioned.weight") {
    return "pos_emb";
  }
  const std::size_t block_end = parameter.find('.', std::string_view("encoder.").size());
  const std::string block = parameter.substr(8, block_end - 8);
  const std::string part = parameter.substr(block_end + 1);
  if (!sasrec && part.starts_with("mixer")) {
    return fmt::format("l{}_{}", block, part == "mixer.time_bias" ? "rel_ts_w" : "rel_pos_w");
  }
  const std::string layer = part.substr(0, part.find('.'));
  return fmt::format("l{}_{}_{}", block, layer == "out" ? "o" : layer, part.ends_with("bias") ? "b" : "w");
}

class GoldenModel : public SmallModel {
 public:
  GoldenModel(Context& where, const Vectors& vectors, const std::string& kernels)
      : SmallModel(where, job_of(vectors, kernels), events_of(vectors)),
        vectors_(vectors),
        sasrec_(vectors.number("sasrec") != 0),
        tokens_(count_of(vectors.integers("ids"))) {
    for (const Parameter& parameter : store().all()) {
      store().assign(parameter, vectors.floats(name_in_file(parameter.name, sasrec_)));
    }
    HostRows rows = all_rows(table());
    rows.weights = rows_of("item_emb", rows.ids);
    write_rows(table(), rows.view());
    record_negatives();
    if (vectors.has("input_keep")) {
      record_masks();
    }
  }

  void expect_batch() {
    const Batch& fed = batch();
    const std::vector<std::string> names{"ids", "next_ids", "times", "next_times"};
    for (std::size_t field = 0; field < names.size(); ++field) {
      EXPECT_EQ(download(device(), fed.fields[field], tokens_), vectors_.integers(names[field]));
    }
  }

  void expect_gradients() {
    EXPECT_TRUE(is_close(std::vector{find_gradients()}, vectors_.floats("loss"), kTolerance));
    const Value y = model.head().queries;
    expect_close(read_tensor(device(), model.graph().value(y).slice(0, tokens_)), "y");
    expect_close(read_tensor(device(), model.graph().gradient(y).slice(0, tokens_)), "d_y");
    std::vector<Id> every_id(vectors_.floats("item_emb").size() / table().spec().dim);
    std::iota(every_id.begin(), every_id.end(), 0);
    expect_close(gradients_of_rows(every_id), "d_item_emb");
    for (const Parameter& parameter : store().all()) {
      if (parameter.name.ends_with(".k.bias")) {
        EXPECT_LT(largest_magnitude(gradient(parameter)), 1e-5);
      } else {
        expect_close(gradient(parameter), "d_" + name_in_file(parameter.name, sasrec_));
      }
    }
  }

  void expect_evaluation() {
    const Batch& fed = feeder->feed(data->test(), members, 0);
    model.infer(fed);
    std::vector<float> queries;
    for (const Index end : download(device(), fed.jagged.offsets + 1, fed.jagged.samples)) {
      const std::vector<float> row =
          read_tensor(device(), model.graph().value(model.head().queries).slice(end - 1, 1));
      queries.insert(queries.end(), row.begin(), row.end());
    }
    expect_close(queries, "eval_query");
    if (!vectors_.has("eval_rank")) {
      return;
    }
    const std::vector<Index> ranks = RetrievalEvaluator(context, job, model).ranks(data->test());
    EXPECT_EQ(ranks, vectors_.integers("eval_rank"));
    for (const Index k : {10, 200}) {
      std::vector<double> gains;
      for (const Index& rank : ranks) {
        gains.push_back(retrieval_metrics({&rank, 1}, {&k, 1})[1].second);
      }
      EXPECT_TRUE(is_close(gains, vectors_.floats(fmt::format("eval_ndcg_{}", k)), kTolerance));
    }
  }

  void expect_training() {
    const std::vector<float> want = vectors_.floats("adam_losses");
    std::vector<double> losses;
    for (Index step = 1; step <= count_of(want); ++step) {
      losses.push_back(train_step(step));
    }
    EXPECT_TRUE(is_close(losses, want, kTolerance));
  }

 private:
  void expect_close(const std::vector<float>& got, const std::string& name) const {
    EXPECT_TRUE(is_close(got, vectors_.floats(name), kTolerance)) << name;
  }

  std::vector<float> rows_of(const std::string& name, const std::vector<Id>& ids) {
    const std::vector<float> all = vectors_.floats(name);
    const Index dim = table().spec().dim;
    std::vector<float> rows;
    for (const Id id : ids) {
      rows.insert(rows.end(), all.begin() + id * dim, all.begin() + (id + 1) * dim);
    }
    return rows;
  }

  void record(const std::string& site, std::vector<float> values) {
    const Index width = count_of(values) / tokens_;
    const Index capacity = batch().jagged.tokens;
    values.resize(capacity * width);
    const Tensor rows = recorded_.emplace_back(device()).resize(capacity, width);
    write_tensor(device(), rows, values);
    model.graph().record_draws(site, rows);
  }

  void record_negatives() {
    const std::vector<Id> catalogue = vectors_.integers("catalogue");
    std::vector<float> places;
    for (const Id id : vectors_.integers("negatives")) {
      places.push_back(
          static_cast<float>(std::find(catalogue.begin(), catalogue.end(), id) - catalogue.begin()));
    }
    record("loss.negatives", places);
  }

  // From [sample, head, N, N] to a row for each token.
  std::vector<float> attention_mask(const std::vector<float>& square) const {
    const auto heads = static_cast<Index>(vectors_.number("num_heads"));
    const auto side = static_cast<Index>(vectors_.number("max_seq_len"));
    std::vector<float> rows;
    for (Index sample = 0; sample < data->train().size(); ++sample) {
      for (Index i = 0; i < data->train()[sample].length; ++i) {
        for (Index head = 0; head < heads; ++head) {
          const auto first = square.begin() + ((sample * heads + head) * side + i) * side;
          rows.insert(rows.end(), first, first + job.data.samples.max_history);
        }
      }
    }
    return rows;
  }

  void record_masks() {
    record("positioned.dropout", vectors_.floats("input_keep"));
    for (int block = 0; block < static_cast<int>(vectors_.number("num_layers")); ++block) {
      const auto mask = [&](const char* name) {
        return vectors_.floats(fmt::format("l{}_{}", block, name));
      };
      const auto site = [&](const char* part) {
        return fmt::format("encoder.{}.{}.dropout", block, part);
      };
      if (sasrec_) {
        record(site("attention"), attention_mask(mask("attn_keep")));
        record(site("relu"), mask("ff1_keep"));
        record(site("sum"), mask("ff2_keep"));
      } else {
        record(site("mixer"), mask("keep"));
      }
    }
  }

  const Vectors& vectors_;
  bool sasrec_;
  Index tokens_;
  std::deque<TensorBuffer> recorded_;
};

using ResearchHstu = GoldenTest;

TEST_P(ResearchHstu, EveryCaseMatches) {
  for_each_case("research_hstu.h5", [](const Vectors& vectors, bool tuned) {
    GoldenModel model(solo_context(GetParam()), vectors, tuned ? "tuned" : "reference");
    model.expect_batch();
    model.expect_gradients();
    model.expect_evaluation();
    model.expect_training();
  });
}

SHOAL_ON_EACH_DEVICE(ResearchHstu);

}  // namespace
}  // namespace shoal::testing
