// An input is a job file. It is loaded, saved and loaded again, and its model is built.
#include <cstdlib>

#include "shoal/engine/model.h"
#include "shoal/framework/host_memory.h"
#include "targets.h"

namespace shoal::testing {
namespace {

constexpr std::string_view kTooLarge = "the job is too large";

// A CPU with so little memory that a job of any size is over quickly.
class SmallDevice final : public Device {
 public:
  ~SmallDevice() override { release_workspaces(); }

  bool is_cuda() const override { return false; }
  std::string name() const override { return "a small CPU"; }
  Index total_memory() const override { return kBytes; }
  std::unique_ptr<Reservation> reserve(Index bytes) override {
    return std::make_unique<SmallReservation>(bytes);
  }
  void copy(void* to, const void* from, Index bytes) override {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  }
  void fill(void* data, int byte, Index bytes) override {
    std::fill_n(static_cast<std::byte*>(data), bytes, static_cast<std::byte>(byte));
  }
  void synchronize() override {}

 private:
  static constexpr Index kBytes = Index{24} << 20;

  class SmallReservation final : public Reservation {
   public:
    explicit SmallReservation(Index bytes) : memory_(std::min(bytes, kBytes), nullptr) {}
    std::byte* data() const override { return memory_.data(); }
    void commit(Index bytes) override {
      require(bytes <= kBytes, "{}", kTooLarge);
      memory_.commit(bytes);
    }

   private:
    HostReservation memory_;
  };

  void* allocate_raw(Index bytes) override {
    constexpr Index kAlignment = 128;
    ensure(bytes >= 0, "a size has overflowed");
    require(bytes <= kBytes - live_bytes(), "{}", kTooLarge);
    return std::aligned_alloc(kAlignment, round_up(bytes + kSpareBytes, kAlignment));
  }
  void release_raw(void* data) override { std::free(data); }
};

// Returns the job as a checkpoint keeps it.
Options build(std::string_view toml) {
  const std::unique_ptr<Communicator> alone = make_solo_communicator();
  SmallDevice device;
  Context context(*alone, device);
  Job job(Options::from_text(toml, "job"));
  const Model model(context, job);
  return job.options;
}

bool load_job(std::string_view input) {
  Options job;
  try {
    job = build(input);
  } catch (const InputError&) {
    return false;
  } catch (const Error& error) {
    // A table adds its name and a remedy to the device's refusal, and passes it on as a lack of memory.
    if (std::string_view(error.what()).find(kTooLarge) == std::string_view::npos) {
      throw;
    }
    return false;
  }
  ensure(compare_jobs(job, build(job.to_toml()), Reuse::resume).empty(), "the saved job is another one");
  return true;
}

constexpr std::string_view kEventJob = R"(seed = 1
data = {kind = "events", train = "log.csv", max_history = 6, hold_out_validation = true, ties = "file_order"}
eval = {every = 2, top_k = [1, 5]}
train = {batch_size = 4, steps = 3, micro_batches = 2}
layers = [
{name = "items", type = "embedding", inputs = ["item"], table = "item"},
{name = "placed", type = "learned_position", inputs = ["items"], max_length = 8, dropout = 0.2},
{name = "hstu", type = "hstu", inputs = ["placed"], blocks = 2, heads = 2, attention_dim = 3, hidden_dim = 5},
{name = "sas", type = "sasrec", inputs = ["hstu"], blocks = 1, heads = 2, feed_forward_dim = 7},
{name = "query", type = "unit_norm", inputs = ["sas"]},
{name = "loss", type = "sampled_softmax", inputs = ["query", "next_item"], table = "item", negatives = 5},
]
[tables.item]
dim = 4
admit_count = 2
sketch_bytes = 64
evict_after = "2h"
evict_clock = "data"
[optimizer]
type = "adamw"
betas = [0.9, 0.98]
schedule = "cosine"
warmup_steps = 2
schedule_steps = 9
)";

constexpr std::string_view kRowData = R"(
[data]
kind = "rows"
bad_rows = "skip"
decimal_mark = ","
[data.columns]
label = {type = "label", from = "1", positive_from = 4}
weight = {type = "weight"}
rating = {type = "number", default = 2.5}
dense = {type = "number", from = ["2..4", "I01..I02"], log1p = true, standardize = true}
age = {type = "bucket", boundaries = [18, 30.5], missing = ["?"]}
id = {type = "id", missing = "NA"}
group = {type = "id", from = "C1..C3"}
list = {type = "id_list", separator = "|", weight_separator = ":"}
pair = {type = "cross", of = ["group.2", "age", "list"]}
time = {type = "time"}
[tables.item]
dim = 4
max_rows = 100
on_full = "lru"
optimizer = {type = "ftrl", l1 = 0.1}
[train]
batch_size = 8
shuffle_window = 64
)";

constexpr std::string_view kRankingLayers = R"(layers = [
{name = "ids", type = "embedding", inputs = ["group", "pair"], table = "item", pooling = "mean"},
{name = "bottom", type = "mlp", inputs = ["dense"], dims = [6, 4], activation = "silu", dropout = 0.1},
{name = "all", type = "concat", inputs = ["bottom", "ids"]},
{name = "crossed", type = "cross", inputs = ["all"], layers = 2, rank = 3},
{name = "dots", type = "dot_interaction", inputs = ["all"], dim = 4},
{name = "pairs", type = "fm", inputs = ["ids"], dim = 4},
{name = "normed", type = "batch_norm", inputs = ["crossed", "dots"]},
{name = "deep", type = "linear", inputs = ["normed"], dim = 1},
{name = "wide", type = "sum", inputs = ["ids", "dense"]},
{name = "logit", type = "add", inputs = ["deep", "wide", "pairs"]},
{name = "loss", type = "binary_cross_entropy", inputs = ["logit", "label", "weight"], weight = 2},
])";

constexpr std::string_view kTowerLayers = R"(layers = [
{name = "target", type = "embedding", inputs = ["id"], table = "item"},
{name = "past", type = "embedding", inputs = ["list"], table = "item", pooling = "none"},
{name = "user", type = "target_attention", inputs = ["past", "target"], dims = [5], softmax = true},
{name = "pick", type = "in_batch_softmax", inputs = ["user", "target", "id"], temperature = 2},
{name = "both", type = "multiply", inputs = ["user", "target"]},
{name = "part", type = "slice", inputs = ["both"], first = 1, width = 1},
{name = "bent", type = "tanh", inputs = ["part"]},
{name = "stars", type = "scale", inputs = ["bent"], by = 5},
{name = "error", type = "squared_error", inputs = ["stars", "rating"]},
])";

std::vector<std::string> words_of_jobs() {
  // clang-format off
  return {"0", "-1", "255", "257", "4096", "65536", "1048576", "1073741824", "2147483648", "4294967296",
          "9223372036854775807", "-9223372036854775808", "1e-300", "1e39", "1e308", "nan", "inf", "true", "\"\"",
          "[]", "{}", "[[1]]", "1979-05-27", "\"", "'", ".", ",", "[", "]", "=", "\n", "\\u0000", "é", "1..99999",
          "9..2", "group.1", "time", "next_time", "none", "subtract", "sigmoid", "relu", "dropout", "layer_norm",
          "sgd", "rowwise_adagrad", "99999999999999999999w", "clip_norm", "epsilon", "side", "header"};
  // clang-format on
}

}  // namespace

const FuzzTarget& job_target() {
  static const FuzzTarget target{load_job,
                                 {std::string(kEventJob), fmt::format("{}{}", kRankingLayers, kRowData),
                                  fmt::format("{}{}", kTowerLayers, kRowData)},
                                 words_of_jobs()};
  return target;
}

}  // namespace shoal::testing
