#include "shoal/engine/reference/meanings.h"

namespace shoal::reference {
namespace {

using Keys = std::vector<KeyMeaning>;

Keys operator+(Keys first, const Keys& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

constexpr const char* kOfTwo = R"(inputs = ["x", "y"])";

const KeyMeaning kDropout{"dropout", "the share of values that training drops; below 1"};
const KeyMeaning kActivation{"activation", R"(after each level; `"swish_norm"` is z * sigmoid(LN(z)))"};
const KeyMeaning kVectorDim{"dim", "the width of a vector. Each input must hold whole vectors"};

LayerGroup embeddings() {
  return {"Embeddings",
          {{"embedding",
            "Each input's rows, side by side. An id without a row gives zeros.",
            "columns of ids or of bags, or groups of those",
            "",
            {{"table", "the name of a [table](job-keys.md#tablesname)"},
             {"pooling", "how the rows of a bag [become one](layers.md#embeddings)"}},
            {R"(inputs = ["item"], table = "item")"}}}};
}

LayerGroup dense_layers() {
  return {
      "Dense layers",
      {
          {"linear",
           "x W + b.",
           "x...",
           "`weight`, `bias`",
           {{"dim", "the width of the output"}, {"bias", "whether there is a b"}},
           {R"(inputs = ["x"], dim = 4)"}},
          {"mlp",
           "drop(activation(x W + b)) for each width.",
           "x...",
           "`0.weight`, `0.bias`, ...",
           {{"dims", "the width of each level; up to 64"},
            kActivation,
            {"norm_last", "the output is LN of the last level"},
            {"activate_last", "without it, the last level is x W + b",
             "{}, unless `norm_last` is set or the last width is 1"},
            kDropout},
           {R"(inputs = ["x"], dims = [4])", R"(inputs = ["x"], dims = [1])"}},
          {"cross",
           "The cross network of DCNv2: x ← x0 * (x W + b) + x, from x0 on.",
           "x...",
           "`0.full.weight`, or `0.down.weight` and `0.up.weight`; `0.bias`, ...",
           {{"layers", "how many such steps"},
            {"rank", "0 is full; else W = down · up, with this inner width"}}},
          {"dot_interaction",
           "Cuts its inputs into vectors, and gives the dot product of each pair: (1, 0), (2, 0), (2, 1), "
           "(3, 0) ...",
           "x...",
           "",
           {kVectorDim},
           {R"(inputs = ["x", "y"], dim = 4)"}},
          {"fm",
           "The sum of the products of `dot_interaction`: a factorisation machine's pairwise term.",
           "x...",
           "",
           {kVectorDim},
           {R"(inputs = ["x", "y"], dim = 4)"}},
          {"sum", "The sum of all elements: a factorisation machine's linear term.", "x..."},
          {"target_attention",
           "The sum of a history's entries, each times its [score against the row's "
           "target](layers.md#dense-layers).",
           "history, target",
           "as an `mlp`, with one more level",
           {{"dims", "the hidden widths of the MLP that scores"},
            kActivation,
            {"softmax", "weigh each entry by its share among the row's entries"}},
           {R"(inputs = ["history", "x"])"}},
          {"batch_norm",
           "[Normalises each column](layers.md#dense-layers) over the batch on all ranks.",
           "x...",
           "`scale`, `shift`, `running_mean`, `running_variance`, `running_weight`",
           {{"momentum", "the weight of the newest batch in the moving averages"},
            {"epsilon", "added to the variance"}}},
          {"layer_norm",
           "Mean 0 and variance 1 in each row.",
           "x",
           "with `affine`, `weight` and `bias`",
           {{"epsilon", "added to the variance"}, {"affine", "then times a weight plus a bias"}}},
          {"clock",
           "cos θ and sin θ for each span, with θ = 2π (floor(time / span) mod period) / period.",
           "a column of times",
           "",
           {{"spans", "in seconds; up to 8"}, {"periods", "one for each span"}},
           {R"(inputs = ["time"])"}},
          {"unit_norm", "x / max(‖x‖, 1e-6).", "x"},
          {"concat", "Its inputs, side by side.", "x...", "", {}, {kOfTwo}},
          {"slice",
           "Some neighbouring columns.",
           "x",
           "",
           {{"first", "counted from 0"}, {"width", "how many"}},
           {R"(inputs = ["x"], width = 2)"}},
          {"add", "The sum, element by element.", "two or more, of equal widths", "", {}, {kOfTwo}},
          {"subtract", "x − y, element by element.", "x, y, of equal widths", "", {}, {kOfTwo}},
          {"multiply", "x * y, element by element.", "x, y, of equal widths", "", {}, {kOfTwo}},
          {"scale", "x times a constant.", "x", "", {{"by", "the constant"}}, {R"(inputs = ["x"], by = 2)"}},
          {"relu", "max(x, 0).", "x"},
          {"silu", "x * sigmoid(x).", "x"},
          {"sigmoid", "1 / (1 + exp(−x)).", "x"},
          {"tanh", "tanh(x).", "x"},
          {"dropout",
           "In training, sets some values to 0 and scales up the others.",
           "x",
           "",
           {{"rate", kDropout.meaning}}},
      }};
}

LayerMeaning moe() {
  return {"moe",
          "A [mixture of experts](experts.md), of which each token takes a few. It keeps the width of its "
          "inputs.",
          "x...",
          "`router.weight`, `router.bias`, `experts.up`, `experts.down`, `shared.up`, `shared.down`",
          {
              {"experts", "how many there are to choose from"},
              {"top_k", "how many a token takes; at most `experts`", "{}, or 1 with one expert"},
              {"hidden_dim", "of one expert", "twice the width"},
              {"activation", R"(with `"swiglu"` an expert is (silu(x G) * x U) D, and else f(x U) D)"},
              {"shared_experts",
               "further ones, which every token takes with weight 1. They take no part in the balance"},
              {"gate", "what makes scores of the router's logits"},
              {"renormalize",
               "divide the chosen scores by their sum. With one choice it would make the weight constant, "
               "and the task could not train the router",
               "{}, unless `top_k` is 1"},
              {"weight_scale", "multiplies the chosen experts' weights"},
              {"one_per_group",
               "the experts form `top_k` equal groups, and a token takes the best of each. The softmax is "
               "within each group"},
              {"groups",
               "instead, a token chooses within its `kept_groups` best of so many equal groups. "
               "A group's merit is the sum of its max(1, ⌊`top_k` / `kept_groups`⌋) largest scores, each "
               "with its bias"},
              {"kept_groups", "needed with more than one group"},
              {"aux_weight", "of the [aux loss](experts.md#balance)", "{}, or 0 with a `bias_rate`"},
              {"z_weight",
               "of the mean of (log Σ exp z)² over the logits z, which keeps them small; 0.001 is usual"},
              {"bias_rate", "[balances without a loss](experts.md#balance); 0.001 is usual"},
              {"capacity_factor",
               "[drops](experts.md#capacity) what exceeds this multiple of the mean load; 0 drops nothing"},
              {"drop_order", "which assignments are dropped first; only with a capacity"},
          },
          {R"(inputs = ["x"], experts = 4, capacity_factor = 1)",
           R"(inputs = ["x"], experts = 1, bias_rate = 0.1)"}};
}

LayerGroup experts() {
  const Keys of_tasks{
      {"tasks", "up to 64 names; others read a task's output as `NAME.TASK`"},
      {"dims", "the widths of an expert, which is an `mlp` whose last width is activated too"},
      kActivation,
      kDropout};
  return {"Experts",
          {
              moe(),
              {"mmoe",
               "[An output for each task](experts.md#mmoe-and-ple), whose gate mixes all experts.",
               "x...",
               "`shared.EXPERT.0.weight`, ...; `TASK.gate.weight`",
               of_tasks + Keys{{"experts", "how many"}},
               {R"(inputs = ["x"], tasks = ["a", "b"], dims = [4], experts = 2)"}},
              {"ple",
               "[An output for each task](experts.md#mmoe-and-ple), whose gate mixes its own experts, and "
               "then the shared ones.",
               "x...",
               "those of `mmoe` and `TASK.EXPERT.0.weight`, ..., under `LEVEL.`",
               of_tasks + Keys{{"levels", "of experts and gates; each has up to 256 experts"},
                               {"task_experts", "of each task, on each level"},
                               {"shared_experts", "on each level"}},
               {R"(inputs = ["x"], tasks = ["a", "b"], dims = [4])"}},
          }};
}

LayerGroup losses() {
  const Keys of_rows{
      {"weight", "of this task, in the sum of the losses"},
      {"mean_over",
       R"(the loss is a sum over the global batch's rows or candidates, divided by their number, or with `"labelled"` by that of those whose weight is not 0)"}};
  const KeyMeaning temperature{"temperature", "divides the logits"};
  const KeyMeaning table{"table", "that of the items"};
  constexpr const char* kOfQueries = R"(inputs = ["x", "next_item"], table = "item")";
  constexpr const char* kOfLogits = R"(inputs = ["logit", "label"])";
  return {
      "Losses",
      {
          {"binary_cross_entropy",
           "The log loss of a logit.",
           "logit, `label` column, optional `weight` column",
           "",
           of_rows,
           {kOfLogits}},
          {"squared_error",
           "(prediction − number)².",
           "prediction, `number` or `label` column, optional `weight` column",
           "",
           of_rows,
           {kOfLogits}},
          {"in_batch_softmax",
           "A softmax whose [negatives are the items of the other rows](layers.md#losses).",
           "query, item vector, the item's `id` column, optional `weight` column",
           "with `log_q`, `item_counts`",
           Keys{temperature, {"log_q", "take the logarithm of its item's count from every logit"}} + of_rows,
           {R"(inputs = ["x", "y", "item"])"}},
          {"sampled_softmax",
           "A softmax for which [each token draws its own negatives](layers.md#losses).",
           "queries, target ids",
           "",
           {table, {"negatives", "for each token"}, temperature},
           {kOfQueries}},
          {"shared_softmax",
           "A softmax for which [all tokens of a step have the same negatives](layers.md#losses).",
           "queries, target ids",
           "",
           {table,
            {"negatives", "drawn uniformly from the catalogue"},
            {"in_batch_negatives", "the targets of random tokens of the global batch"},
            {"log_q",
             "take from every logit the logarithm of how often its item is expected among the negatives"},
            temperature},
           {kOfQueries}},
      }};
}

LayerGroup sequences() {
  const KeyMeaning max_length{"max_length", "may not be less than its default",
                              "the most tokens that a sample can have"};
  const KeyMeaning positions{"positions", "the rows of its table; tokens past the end get the last",
                             "one more than a sample can have tokens", "the number of contexts (or 1)"};
  const Keys of_blocks{{"blocks", "how many"}, {"heads", "of each block's attention"}};
  const Keys of_hstu = of_blocks + Keys{{"attention_dim", "of one head's queries and keys", "width / heads"},
                                        {"hidden_dim", "of one head's values", "width / heads"},
                                        max_length,
                                        kDropout};
  const std::vector<std::string> with_contexts{R"(inputs = ["x"])", R"(inputs = ["tokens"])"};
  return {
      "Sequences",
      {
          {"learned_position",
           "drop(√width · x + a vector for the position), counted from the oldest token.",
           "x",
           "",
           {max_length,
            {"init", "how the vectors start; the truncated normal has the deviation 1/√width"},
            kDropout}},
          {"position",
           "√width · x + a vector for the position, counted from the oldest token.",
           "x",
           "",
           {positions},
           with_contexts},
          {"timestamp_position",
           "√width · x + a vector for the position, counted from the newest token, + one for [its "
           "age](layers.md#sequences).",
           "x",
           "",
           {positions,
            {"time_buckets", "the last bucket of ages"},
            {"bucket_by", "an age's bucket is the whole part of its root or its natural logarithm"},
            {"increment", "the unit of ages, in seconds"}},
           with_contexts},
          {"stu", "[The production form of HSTU](layers.md#sequences), and the one for long histories.", "x",
           "",
           of_hstu +
               Keys{
                   {"alpha", "multiplies the products of queries and keys", "1/√`attention_dim`"},
                   {"window",
                    "a token sees itself and so many before it; 0 means all. Tiles outside the window are "
                    "skipped"},
                   {"full_tail",
                    "so many last tokens ignore the window. Except on Hopper, part of backward then skips "
                    "nothing"},
                   {"context_sees_history",
                    "with [contexts](layers.md#candidates), true lets them see the whole history, and "
                    "false makes them its first tokens"},
                   {"group_norm",
                    "the attention's output is normalised head by head, with one weight and one bias for "
                    "each head"},
                   {"recompute",
                    "backward finds all but the attention's output again, which [saves "
                    "memory](performance.md#long-histories) and gives the same result. "
                    "It may change on a resume"},
               },
           with_contexts},
          {"hstu", "[The model of the HSTU paper's experiments](layers.md#sequences).", "x", "", of_hstu},
          {"sasrec",
           "[That paper's baseline](layers.md#sequences), with softmax attention. It ignores times.", "x", "",
           of_blocks + Keys{{"feed_forward_dim", "the inner width of a block's two products", "the width"},
                            kDropout}},
      }};
}

LayerGroup candidates() {
  return {
      "Candidates",
      {
          {"assemble",
           "[A sample's tokens](layers.md#candidates): its contexts, its history and its candidates.",
           "content, action, and up to 256 contexts",
           R"(`context1.weight`, `context1.bias`, ...; with `"sum"`, `candidate_action`)",
           {{"actions", "whether an event's action is a token of its own, or is added to its content"}},
           {kOfTwo}},
          {"candidates", "Its inputs' rows at the candidates, side by side.", "x..., of events or tokens"},
      }};
}

}  // namespace

std::vector<LayerGroup> layer_meanings() {
  return {embeddings(), dense_layers(), experts(), losses(), sequences(), candidates()};
}

}  // namespace shoal::reference
