#pragma once

#include <optional>

#include "shoal/engine/cluster.h"
#include "shoal/framework/job_mesh.h"
#include "shoal/framework/random.h"
#include "shoal/io/events/event_samples.h"
#include "shoal/io/row_format.h"

namespace shoal {

// The keys of a job that are not about its model. docs/jobs.md describes them.
struct Job {
  struct Data {
    std::vector<std::string> train;
    std::vector<std::string> test;
    std::string cache;  // Empty: the default folder.
    bool abandons_unfinished = false;
    std::optional<RowFormat> rows;  // Unset for an event log, which the next three are about.
    EventLogFormat format;
    SampleRule samples;
    Index memory_bytes = 0;
    // Of rows.
    std::vector<std::string> validation_files;
    double validation_fraction = 0;
    int threads = 0;  // 0: as many as suit the rank.

    Precedents precedents;  // Of rows: what a run's earlier files have shown.

    // Reads files that leave it open as earlier ones were read.
    void follow(const Precedents& earlier) { precedents = format.precedents = earlier; }
    // Whether it scores given examples, and does not search a catalogue.
    bool is_ranking() const { return rows || samples.is_ranking(); }
    BatchSchema schema() const;
  };

  struct Train {
    Index batch_size = 0;
    Index micro_batches = 1;
    Index epochs = 0;
    std::optional<Index> steps;
    bool shuffle = true;
    Index shuffle_window = 0;  // Of rows.
    bool bf16 = true;
    bool tuned = true;
    Index log_every = 0;
    Index checkpoint_every = 0;
    double timeout = 0;  // Seconds. 0: none.
  };

  struct Checkpoints {
    Index keep = 0;        // 0: all.
    Index increments = 0;  // Between two full ones.
    std::optional<Index> memory_bytes;
  };

  struct WarmStart {
    std::string from;
    bool is_chosen = false;  // Otherwise all that fits is taken.
    std::vector<std::string> tables;
    std::vector<std::string> layers;
  };

  struct Eval {
    Index every = 0;
    Index batch_size = 0;
    Index users = 0;           // Of an event log. 0: all.
    std::vector<Index> top_k;  // In ranking, empty unless it is given.
    bool exclude_seen = true;
    int group_field = -1;  // In ranking; optional.
  };

  struct Stopping {
    std::string metric;
    Index patience = 0;
    double min_change = 0;
  };

  // A model reads the other keys from `options`, and then refuses those that nobody knows.
  explicit Job(Options job);

  Options options;
  RandomKey seed;
  Data data;
  Train train;
  Checkpoints checkpoints;
  Eval eval;
  MeshKeys mesh;
  Cluster cluster;
  std::optional<Stopping> early_stopping;
  std::optional<WarmStart> warm_start;
};

// Ranks beyond this all count as the next one.
constexpr Index kDeepestRank = 2500;

enum class Reuse : std::uint8_t { resume, carry_on, evaluate };

struct JobChange {
  std::string key;  // Dotted.
  std::string message;

  // Whether the same weights may now get other test metrics.
  bool affects_evaluation() const;
  // Whether other events of the same log are now trained on.
  bool moves_cut_off() const;
};

// Refuses a job that cannot use a checkpoint of the `saved` one. Returns each other change.
std::vector<JobChange> compare_jobs(const Options& job, const Options& saved, Reuse reuse);

}  // namespace shoal
