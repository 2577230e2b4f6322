// One table of cases feeds every check: finite differences, each device and kernel against the CPU's
// reference, padding, micro-batches, and any number of ranks against one. A new layer gets them all by adding
// a row.
#include "shoal/engine/checking/gradient_check.h"
#include "shoal/layers/registry.h"
#include "support/models.h"

namespace shoal::testing {
namespace {

struct Case {
  std::string name;
  std::string layers;
  Index dim = 6;
  std::vector<Index> lengths{5, 1, 9, 2};
  Index items = 11;
  std::vector<std::string> assignments;
  Index rows = 0;  // If there are any, they take the place of events.

  bool ranks_candidates() const { return layers.find(R"("candidates")") != std::string::npos; }
  // Whether a row's loss depends on the others of its micro-batch.
  bool couples_rows() const {
    const bool balances = has_experts() && layers.find("aux_weight = 0}") == std::string::npos;
    return balances || (rows > 0 && layers.find("batch_") != std::string::npos);
  }
  bool has_experts() const { return layers.find(R"("moe")") != std::string::npos; }
};

std::string body(std::string_view type, std::string_view options = "") {
  return fmt::format(R"({{name = "body", type = "{}", inputs = ["items"]{}{}}})", type,
                     options.empty() ? "" : ", ", options);
}

std::string with_shared_softmax(std::string_view options) {
  return body("silu") + fmt::format(R"(,
    {{name = "shared", type = "shared_softmax", inputs = ["body", "next_item"], table = "item", temperature = 0.5, {}}})",
                                    options);
}

// The lengths count the candidates, of which a sample has up to three.
std::vector<Case> ranking_cases(Index dim, const std::vector<Index>& lengths, std::string_view stu) {
  const std::string contexts = R"(
    {name = "where", type = "embedding", inputs = ["place"], table = "item"},
    {name = "when", type = "clock", inputs = ["time"]},)";
  const auto encoded = [&](std::string_view position, std::string_view options) {
    return fmt::format(R"(
      {{name = "placed", inputs = ["tokens"], {}}},
      {{name = "encoder", type = "stu", inputs = ["placed"], blocks = 2, dropout = 0.2, {}{}}},
      {{name = "body", type = "candidates", inputs = ["encoder", "items"]}})",
                       position, stu, options);
  };
  const std::string by_time = R"(type = "timestamp_position", time_buckets = 40)";
  const std::vector<std::pair<std::string, std::string>> all{
      {"interleaved actions",
       contexts + R"({name = "tokens", type = "assemble", inputs = ["items", "actions", "where", "when"]},)" +
           encoded(by_time, "")},
      {"summed actions", contexts +
                             R"({name = "mixed", type = "concat", inputs = ["where", "when"]},
              {name = "tokens", type = "assemble", inputs = ["items", "actions", "mixed"], actions = "sum"},)" +
                             encoded(by_time, ", window = 3, context_sees_history = false")},
      {"no contexts", R"({name = "both", type = "add", inputs = ["items", "actions"]},
                         {name = "tokens", type = "assemble", inputs = ["both", "both"]},)" +
                          encoded(R"(type = "position")", "")},
      {"experts on tokens",
       contexts + R"({name = "joined", type = "assemble", inputs = ["items", "actions", "where", "when"]},
                     {name = "tokens", type = "moe", inputs = ["joined"], experts = 12, top_k = 12, aux_weight = 0.5, z_weight = 0.1},)" +
           encoded(by_time, "")},
      {"plain events",
       R"({name = "tokens", type = "add", inputs = ["items", "actions"]},)" + encoded(by_time, "")},
  };
  const std::string max_history = fmt::format("data.max_history={}", std::ranges::max(lengths));
  std::vector<Case> cases;
  cases.reserve(all.size());
  for (const auto& [name, layers] : all) {
    cases.push_back({fmt::format("{}, dim {}", name, dim), layers, dim, lengths, 11, {max_history}});
  }
  return cases;
}

std::vector<Case> row_cases(Index rows, Index dim) {
  const std::string lookups = R"(
    {name = "many", type = "embedding", inputs = ["group", "list"], table = "item", pooling = "mean"},)";
  const std::string history = R"(
    {name = "history", type = "embedding", inputs = ["list"], table = "item", pooling = "none"},)";
  const std::string towers = R"(
    {name = "query", type = "linear", inputs = ["numbers", "items"], dim = 5},
    {name = "body", type = "linear", inputs = ["items"], dim = 5},)";
  const std::vector<std::pair<std::string, std::string>> all{
      {"mlp",
       R"({name = "body", type = "mlp", inputs = ["items", "numbers"], dims = [7, 4], dropout = 0.2})"},
      {"mlp of width one", body("mlp", R"(dims = [1, 3, 1], activation = "tanh")")},
      {"joined twice", lookups + R"(
        {name = "first", type = "concat", inputs = ["items", "many"]},
        {name = "bent", type = "sigmoid", inputs = ["many"]},
        {name = "body", type = "concat", inputs = ["first", "bent", "items", "rating"]})"},
      {"arithmetic", R"(
        {name = "bent", type = "tanh", inputs = ["items"]},
        {name = "square", type = "multiply", inputs = ["items", "items"]},
        {name = "less", type = "subtract", inputs = ["square", "bent"]},
        {name = "scaled", type = "scale", inputs = ["less"], by = -0.7},
        {name = "sum", type = "add", inputs = ["scaled", "items", "bent"]},
        {name = "part", type = "slice", inputs = ["sum"], first = 1, width = 3},
        {name = "body", type = "multiply", inputs = ["part", "numbers"]})"},
      {"full cross", R"({name = "body", type = "cross", inputs = ["items", "numbers"], layers = 2})"},
      {"thin cross",
       lookups + R"({name = "body", type = "cross", inputs = ["items", "many"], layers = 3, rank = 3})"},
      {"dots",
       lookups +
           fmt::format(R"({{name = "body", type = "dot_interaction", inputs = ["items", "many"], dim = {}}})",
                       dim)},
      {"machine", lookups + fmt::format(R"(
        {{name = "pairs", type = "fm", inputs = ["items", "many"], dim = {}}},
        {{name = "wide", type = "sum", inputs = ["many", "numbers"]}},
        {{name = "both", type = "add", inputs = ["pairs", "wide", "rating"]}},
        {{name = "body", type = "scale", inputs = ["both"], by = 0.1}})",
                                        dim)},
      {"batch norm", R"({name = "body", type = "batch_norm", inputs = ["items", "numbers"], epsilon = 0.1})"},
      {"target attention", history + R"(
        {name = "body", type = "target_attention", inputs = ["history", "items"], dims = [5], activation = "silu"})"},
      {"softmax attention", history + R"(
        {name = "normed", type = "layer_norm", inputs = ["history"]},
        {name = "body", type = "target_attention", inputs = ["normed", "items"], dims = [7, 3], activation = "tanh", softmax = true})"},
      {"two tasks", R"(
        {name = "body", type = "linear", inputs = ["items"], dim = 1},
        {name = "error", type = "squared_error", inputs = ["body", "rating", "weight"], weight = 0.3})"},
      {"labelled rows", R"(
        {name = "body", type = "linear", inputs = ["items"], dim = 1},
        {name = "error", type = "squared_error", inputs = ["body", "rating", "weight"], mean_over = "labelled"})"},
      {"mmoe", R"(
        {name = "mix", type = "mmoe", inputs = ["items", "numbers"], tasks = ["a", "b"], experts = 3, dims = [7, 5], activation = "tanh"},
        {name = "body", type = "multiply", inputs = ["mix.a", "mix.b"]})"},
      {"ple", R"(
        {name = "mix", type = "ple", inputs = ["items"], tasks = ["a", "b", "c"], task_experts = 2, dims = [8], activation = "silu", dropout = 0.2},
        {name = "body", type = "concat", inputs = ["mix.c", "mix.a", "mix.b"]})"},
      {"two towers", towers + R"(
        {name = "pick", type = "in_batch_softmax", inputs = ["query", "body", "id", "weight"], temperature = 2})"},
      {"two towers, uncorrected", towers + R"(
        {name = "pick", type = "in_batch_softmax", inputs = ["query", "body", "id"], temperature = 2, log_q = false})"},
  };
  std::vector<Case> cases;
  cases.reserve(all.size());
  for (const auto& [name, layers] : all) {
    cases.push_back(
        {.name = fmt::format("{}, dim {}", name, dim), .layers = layers, .dim = dim, .rows = rows});
  }
  return cases;
}

std::vector<Case> event_cases() {
  const std::string branches = R"(
    {name = "wide", type = "linear", inputs = ["items"], dim = 9},
    {name = "narrow", type = "linear", inputs = ["wide"], dim = 6, bias = false},
    {name = "twice", type = "add", inputs = ["items", "items"]},
    {name = "body", type = "add", inputs = ["narrow", "twice"]})";
  const std::string two_lookups = R"(
    {name = "next", type = "embedding", inputs = ["next_item"], table = "item"},
    {name = "body", type = "add", inputs = ["items", "next"]})";
  const std::string joined = R"(
    {name = "narrow", type = "linear", inputs = ["items"], dim = 3},
    {name = "joined", type = "concat", inputs = ["items", "narrow", "items"]},
    {name = "body", type = "linear", inputs = ["joined"], dim = 6})";
  return {
      {"concat", joined},
      {"linear", body("linear", "dim = 6")},
      {"branches", branches},
      {"shared table", two_lookups},
      {"relu", body("relu")},
      {"silu", body("silu")},
      {"width one", body("silu"), 1},
      {"dropout", body("dropout", "rate = 0.3")},
      {"layer norm", body("layer_norm")},
      {"unit norm", body("unit_norm")},
      {"few draws", body("silu"), 5, {3, 2}, 200},
      {"position", body("learned_position", "dropout = 0.2")},
      {"hstu",
       body("hstu", "blocks = 2, dropout = 0.2, max_length = 12"),
       6,
       {5, 1, 9, 2},
       11,
       {"data.max_history=9"}},
      {"hstu heads",
       body("hstu", "heads = 3, attention_dim = 5, hidden_dim = 3"),
       7,
       {5, 1, 9, 2},
       11,
       {"data.max_history=9"}},
      {"hstu of six heads",
       body("hstu", "heads = 6, attention_dim = 2, hidden_dim = 3, dropout = 0.2"),
       7,
       {5, 1, 9, 2},
       11,
       {"data.max_history=9"}},
      {"stu of six heads",
       body("stu", "heads = 6, attention_dim = 2, hidden_dim = 3, dropout = 0.2, recompute = true"),
       7,
       {5, 1, 9, 2},
       11,
       {"data.max_history=9"}},
      {"position from the start", body("position", "positions = 7")},
      {"timestamp position", body("timestamp_position", "positions = 7, time_buckets = 40")},
      {"stu",
       body("stu", "blocks = 2, dropout = 0.2, max_length = 12"),
       6,
       {5, 1, 9, 2},
       11,
       {"data.max_history=9"}},
      {"stu with every option",
       body("stu",
            "heads = 2, attention_dim = 5, hidden_dim = 4, window = 2, full_tail = 1, group_norm = true, "
            "recompute = true, dropout = 0.2"),
       7,
       {5, 1, 9, 2},
       11,
       {"data.max_history=9"}},
      {"affine norm", body("layer_norm", "affine = true")},
      {"normed mlp", body("mlp", R"(dims = [9, 6], activation = "swish_norm", norm_last = true)")},
      {"shared negatives", with_shared_softmax("negatives = 7")},
      {"in-batch negatives", with_shared_softmax("negatives = 0, in_batch_negatives = 6")},
      {"mixed negatives", with_shared_softmax("negatives = 3, in_batch_negatives = 4"), 5, {3, 2, 6}, 200},
      {"sasrec", body("sasrec", "blocks = 2, heads = 2, dropout = 0.2, feed_forward_dim = 7")},
  };
}

// Twelve experts can be spread over two, three or four ranks.
std::vector<Case> expert_cases() {
  const auto experts = [](std::string_view options) {
    return body("moe", fmt::format("experts = 12, hidden_dim = 7, {}", options));
  };
  return {
      {"experts", experts("z_weight = 0.1, aux_weight = 0")},
      {"one expert each", experts(R"(top_k = 1, activation = "silu", aux_weight = 0.5)")},
      {"sigmoid gate",
       experts(
           R"(gate = "sigmoid", top_k = 3, shared_experts = 2, weight_scale = 2.5, aux_weight = 0.5, z_weight = 0.1)")},
      {"one per group", experts("top_k = 3, one_per_group = true, aux_weight = 0.5, z_weight = 0.1")},
      {"sigmoid, one per group",
       experts(R"(gate = "sigmoid", one_per_group = true, renormalize = false, aux_weight = 0.5)")},
      {"kept groups",
       experts("top_k = 4, groups = 4, kept_groups = 2, renormalize = false, aux_weight = 0.5")},
      {"capacity", experts("capacity_factor = 0.7, aux_weight = 0.5")},
      {"capacity by weight",
       experts(R"(capacity_factor = 0.5, drop_order = "probs", top_k = 3)"),
       6,
       {5, 1, 9, 2},
       1000},
      {.name = "experts on rows",
       .layers =
           R"({name = "body", type = "moe", inputs = ["items", "numbers"], experts = 12, capacity_factor = 0.5, aux_weight = 0.5})",
       .rows = 13},
  };
}

// Vectors of width 8 are computed in place within a concatenation, and those of width 6 are copied.
std::vector<Case> small_cases() {
  std::vector<Case> cases = event_cases();
  std::ranges::move(expert_cases(), std::back_inserter(cases));
  std::ranges::move(ranking_cases(6, {5, 1, 9, 3}, "heads = 1"), std::back_inserter(cases));
  std::ranges::move(row_cases(13, 6), std::back_inserter(cases));
  std::ranges::move(row_cases(13, 8), std::back_inserter(cases));
  return cases;
}

// Lengths around the edges of every tile and block, and widths that take each variant of the tuned kernels.
std::vector<Case> all_cases() {
  const std::vector<Index> lengths{1, 15, 16, 17, 47, 48, 49, 63, 64, 65, 127, 129, 200};
  std::vector<Case> cases = small_cases();
  const std::vector<Case> large{
      {"hstu 50", body("hstu", "dropout = 0.2"), 50, lengths, 300, {"layers.loss.negatives=128"}},
      {"hstu 2 x 25", body("hstu", "heads = 2"), 50, lengths, 7, {"layers.loss.negatives=37"}},
      {"hstu 128 and 72", body("hstu", "attention_dim = 128, hidden_dim = 72"), 100, lengths, 300},
      {"hstu 136", body("hstu", "attention_dim = 136, hidden_dim = 8"), 130, {70, 3}, 50},
      {"stu 2 x 32", body("stu", "heads = 2, dropout = 0.2, recompute = true"), 64, lengths, 300},
      {"stu 128, windowed", body("stu", "attention_dim = 128, hidden_dim = 128, window = 40"), 100, lengths,
       300},
      {"stu 3 x 96", body("stu", "heads = 3, dropout = 0.2"), 288, {70, 3}, 50},
      {"stu in groups of 24", body("stu", "heads = 2, group_norm = true, dropout = 0.2"), 48, lengths, 300},
      {"stu 2 x 25", body("stu", "heads = 2, group_norm = true, dropout = 0.2"), 50, lengths, 300},
      {"sasrec 50", body("sasrec", "dropout = 0.2"), 50, lengths, 300},
      {"sasrec 2 x 25", body("sasrec", "heads = 2"), 50, lengths, 300},
      {"sasrec 96", body("sasrec"), 96, {70, 3}, 50},
      {"many shared negatives", with_shared_softmax("negatives = 1500, in_batch_negatives = 501"), 50,
       lengths, 300},
      {"wide normed mlp", body("mlp", R"(dims = [520, 100], activation = "swish_norm", norm_last = true)"),
       100, lengths, 300},
      {"wide loss", body("unit_norm"), 264, {9, 30}, 50, {"layers.loss.temperature=0.05"}},
  };
  cases.insert(cases.end(), large.begin(), large.end());
  std::ranges::move(ranking_cases(64, lengths, "heads = 2"), std::back_inserter(cases));
  std::ranges::move(row_cases(300, 72), std::back_inserter(cases));
  cases.push_back(
      {.name = "wide cross", .layers = body("cross", "layers = 4, rank = 72"), .dim = 260, .rows = 520});
  cases.push_back(
      {.name = "wide mlp", .layers = body("mlp", "dims = [520, 264, 40]"), .dim = 16, .rows = 300});
  return cases;
}

std::unique_ptr<SmallModel> build(Context& context, const Case& test, std::vector<std::string> assignments,
                                  bool pad = false) {
  assignments.insert(assignments.end(), test.assignments.begin(), test.assignments.end());
  const auto job_on_events = test.ranks_candidates() ? small_ranking_job : small_job;
  auto model = test.rows > 0
                   ? std::make_unique<SmallModel>(context, small_row_job(test.layers, test.dim, assignments),
                                                  test.rows, test.items, pad)
                   : std::make_unique<SmallModel>(context, job_on_events(test.layers, test.dim, assignments),
                                                  random_events(test.lengths, test.items), pad);
  scramble_parameters(model->store());
  return model;
}

void expect_slopes(SmallModel& model, const std::vector<float>& values, const std::vector<float>& gradient,
                   const std::function<void(const std::vector<float>&)>& assign) {
  const auto loss_at = [&](const std::vector<float>& changed) {
    assign(changed);
    return model.find_gradients();
  };
  for (const WrongSlope& wrong : find_wrong_slopes(values, gradient, loss_at)) {
    ADD_FAILURE() << "element " << wrong.element << " is " << wrong.gradient << ", not " << wrong.slope;
  }
}

// `exact` has found the same gradients in fp32, if `want` is in bf16.
void expect_same_gradients(SmallModel& got, SmallModel& want, double tolerance, SmallModel* exact = nullptr) {
  const double want_loss = want.find_gradients();
  EXPECT_NEAR(got.find_gradients(), want_loss, tolerance * want_loss / 5);
  for (const Parameter& parameter : want.store().all()) {
    // Softmax ignores a shift of all keys or scores, so these gradients are rounding noise.
    if (!parameter.name.ends_with(".k.bias") &&
        largest_magnitude((exact != nullptr ? *exact : want).gradient(parameter)) > 1e-6) {
      EXPECT_LE(relative_distance(got.gradient(parameter), want.gradient(parameter)), tolerance)
          << parameter.name;
    }
  }
  const std::vector<Id> owned = all_rows(got.table()).ids;
  EXPECT_LE(relative_distance(got.gradients_of_rows(owned), want.gradients_of_rows(owned)), tolerance)
      << "the table";
}

TEST(LayerCases, CoverEveryLayerType) {
  std::string text = small_job(body("relu"), 1).to_toml() + small_row_job(body("relu"), 1).to_toml();
  for (const Case& test : small_cases()) {
    text += test.layers;
  }
  for (const auto& type : builtin_layers()) {
    EXPECT_NE(text.find(fmt::format("type = \"{}\"", type.first)), std::string::npos) << type.first;
  }
}

using Layers = DeviceTest;

TEST_P(Layers, GradientsMatchFiniteDifferences) {
  for (const Case& test : small_cases()) {
    for (const char* kernels : {"kernels=reference", "kernels=tuned"}) {
      SCOPED_TRACE(test.name + ", " + kernels);
      const auto model = build(solo_context(GetParam()), test, {kernels});
      for (const Parameter& parameter : model->store().all()) {
        SCOPED_TRACE(parameter.name);
        model->find_gradients();
        expect_slopes(*model, model->values(parameter), model->gradient(parameter),
                      [&](const std::vector<float>& values) { model->store().assign(parameter, values); });
      }
      HostRows rows = all_rows(model->table());
      model->find_gradients();
      expect_slopes(*model, rows.weights, model->gradients_of_rows(rows.ids),
                    [&](const std::vector<float>& values) {
                      rows.weights = values;
                      write_rows(model->table(), rows.view());
                    });
    }
  }
}

TEST_P(Layers, EveryKernelMatchesTheReferenceOnTheCpu) {
  for (const Case& test : all_cases()) {
    SCOPED_TRACE(test.name);
    const auto reference = build(solo_context("cpu"), test, {"kernels=reference"});
    expect_same_gradients(*build(solo_context(GetParam()), test, {}), *reference, 1e-4);
    for (const char* kernels : {"kernels=reference", "kernels=tuned"}) {
      SCOPED_TRACE(kernels);
      if (device().is_cuda()) {
        expect_same_gradients(*build(solo_context("cuda"), test, {kernels, "train.precision=bf16"}),
                              *reference, 0.1);
      }
    }
  }
}

TEST_P(Layers, HstuTakesTimesThatAreHugeOrOutOfOrder) {
  EventLog events = random_events({40, 70}, 11);
  for (Index event = 0; event < events.offsets[1]; ++event) {
    events.times[event] += Index{1} << 61;
  }
  std::reverse(events.times.end() - 40, events.times.end() - 20);
  SmallModel tuned(solo_context(GetParam()), small_job(body("hstu"), 6), events);
  SmallModel reference(solo_context("cpu"), small_job(body("hstu"), 6, {"kernels=reference"}), events);
  scramble_parameters(tuned.store());
  scramble_parameters(reference.store());
  expect_same_gradients(tuned, reference, 1e-4);
}

// A GPU rounds the tokens up to a capacity. Here the CPU does too, so that this is tested without one.
TEST(LayerCases, RowsOfPaddingChangeNothing) {
  for (const Case& test : small_cases()) {
    for (const char* kernels : {"kernels=reference", "kernels=tuned"}) {
      SCOPED_TRACE(test.name + ", " + kernels);
      const auto padded = build(solo_context("cpu"), test, {kernels}, true);
      ASSERT_EQ(padded->batch().jagged.tokens, 64);
      expect_same_gradients(*padded, *build(solo_context("cpu"), test, {kernels}), 1e-5);
    }
  }
}

TEST_P(Layers, MicroBatchesAddUpToTheWholeBatch) {
  for (const Case& test : all_cases()) {
    SCOPED_TRACE(test.name);
    if (!test.couples_rows()) {
      expect_same_gradients(*build(solo_context(GetParam()), test, {"train.micro_batches=3"}, true),
                            *build(solo_context(GetParam()), test, {}), 1e-4);
    }
  }
}

using DistributedLayers = DeviceTest;

// Two samples leave some of three or four ranks with none.
TEST_P(DistributedLayers, GradientsAreThoseOfOneRank) {
  for (Case test : small_cases()) {
    for (const bool is_tiny : {false, true}) {
      SCOPED_TRACE(test.name);
      if (is_tiny) {
        test.lengths = {7, 2};
        test.rows = std::min<Index>(test.rows, 2);
      }
      const std::string split = is_tiny ? "train.micro_batches=1" : "train.micro_batches=2";
      expect_same_gradients(*build(world_context(GetParam()), test, {split}),
                            *build(solo_context(GetParam()), test, {split}), 1e-4);
    }
  }
}

void expect_gradients_of_one_rank(const std::string& device, const Case& test, std::vector<std::string> mesh,
                                  const std::vector<std::string>& settings, double tolerance = 1e-4,
                                  SmallModel* exact = nullptr) {
  SCOPED_TRACE(fmt::format("{}: {}", test.name, fmt::join(mesh, " ")));
  const auto alone = build(solo_context(device), test, settings);
  const bool needs_four_segments = std::ranges::count(mesh, "mesh.chunks=2") > 0;
  if (!needs_four_segments || alone->model.graph().data().nodes.size() > 4) {
    mesh.insert(mesh.end(), settings.begin(), settings.end());
    expect_same_gradients(*build(mesh_context(device, mesh), test, mesh), *alone, tolerance, exact);
  }
}

// Up to four micro-batches are in flight, and some ranks have no sample of theirs.
TEST_P(DistributedLayers, GradientsOnEveryMeshAreThoseOfOneRank) {
  for (const Case& test : small_cases()) {
    for (const std::vector<std::string>& mesh : other_meshes()) {
      expect_gradients_of_one_rank(GetParam(), test, mesh, {"train.micro_batches=4"});
    }
  }
}

std::vector<std::vector<std::string>> expert_meshes() {
  const int ranks = world().all().size();
  std::vector<std::vector<std::string>> meshes{{fmt::format("mesh.expert={}", ranks)}};
  if (ranks == 4) {
    meshes.push_back({"mesh.expert=2", "mesh.ranks=[2, 0, 3, 1]"});
    meshes.push_back({"mesh.expert=2", "mesh.tensor=2"});
    meshes.push_back({"mesh.expert=2", "mesh.pipeline=2"});
  }
  return meshes;
}

// With so few tokens, some experts get none. With one sample, some ranks have none either.
TEST_P(DistributedLayers, GradientsWithSpreadExpertsAreThoseOfOneRank) {
  for (const Case& test : small_cases()) {
    if (!test.has_experts()) {
      continue;
    }
    Case tiny = test;
    tiny.lengths = {2};
    tiny.rows = std::min<Index>(test.rows, 1);
    for (const std::vector<std::string>& mesh : expert_meshes()) {
      expect_gradients_of_one_rank(GetParam(), test, mesh, {});
      expect_gradients_of_one_rank(GetParam(), test, mesh, {"train.micro_batches=3"});
      expect_gradients_of_one_rank(GetParam(), tiny, mesh, {});
    }
  }
}

// Every token takes every expert, so rounding cannot change a choice.
TEST_P(DistributedLayers, TunedKernelsRunOnSpreadExperts) {
  const Case test{"wide experts",
                  body("moe", "experts = 12, top_k = 12, hidden_dim = 528, shared_experts = 1"),
                  136,
                  {70, 3, 21},
                  50};
  const auto reference = build(solo_context("cpu"), test, {"train.micro_batches=2", "kernels=reference"});
  for (std::vector<std::string> mesh : expert_meshes()) {
    SCOPED_TRACE(fmt::format("{}", fmt::join(mesh, " ")));
    mesh.insert(mesh.end(), {"train.micro_batches=2", "train.precision=bf16"});
    expect_same_gradients(*build(mesh_context(GetParam(), mesh), test, mesh), *reference,
                          device().is_cuda() ? 0.05 : 1e-4);
  }
}

TEST_P(DistributedLayers, EveryChoiceOfSplitsGivesTheSameGradients) {
  const Case test{"three layers", body("mlp", R"(dims = [11, 7, 8], activation = "silu", dropout = 0.2)"), 8};
  const std::array keys{"split_columns", "split_rows", "keep_whole"};
  for (int choice = 0; choice < 27; ++choice) {
    std::array<std::vector<std::string>, 3> names;
    for (int layer = 0, rest = choice; layer < 3; ++layer, rest /= 3) {
      names[rest % 3].push_back(fmt::format(R"("body.{}")", layer));
    }
    std::vector<std::string> mesh{fmt::format("mesh.tensor={}", world().all().size())};
    for (std::size_t key = 0; key < keys.size(); ++key) {
      mesh.push_back(fmt::format("mesh.{}=[{}]", keys[key], fmt::join(names[key], ",")));
    }
    expect_gradients_of_one_rank(GetParam(), test, mesh, {});
  }
}

TEST_P(DistributedLayers, GradientsOfSplitHeadsMatchFiniteDifferences) {
  const std::vector<std::string> mesh = other_meshes().front();
  for (const Case& test : event_cases()) {
    if (!test.name.ends_with("six heads")) {
      continue;
    }
    const auto model = build(mesh_context(GetParam(), mesh), test, mesh);
    for (const Parameter& parameter : model->store().all()) {
      SCOPED_TRACE(test.name + ": " + parameter.name);
      model->find_gradients();
      const std::vector<float> values = model->values(parameter);
      expect_slopes(*model, values, model->gradient(parameter),
                    [&](const std::vector<float>& changed) { model->store().assign(parameter, changed); });
    }
  }
}

// In bf16, with shares of the widths that the tuned kernels take.
TEST_P(DistributedLayers, TunedKernelsRunOnEveryMesh) {
  if (!device().is_cuda()) {
    GTEST_SKIP() << "a CPU has no bf16";
  }
  for (const Case& test : all_cases()) {
    if (test.dim <= 8) {
      continue;
    }
    const auto exact = build(solo_context("cpu"), test, {"train.micro_batches=2"});
    exact->find_gradients();
    for (const std::vector<std::string>& mesh : other_meshes()) {
      expect_gradients_of_one_rank(GetParam(), test, mesh, {"train.micro_batches=2", "train.precision=bf16"},
                                   0.1, exact.get());
    }
  }
}

SHOAL_ON_EACH_DEVICE(Layers);
SHOAL_ON_EACH_DEVICE(DistributedLayers);

}  // namespace
}  // namespace shoal::testing
