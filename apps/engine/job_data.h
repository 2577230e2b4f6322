// What training and evaluation need of a job's data, whatever its kind.
#pragma once

#include <memory>

#include "shoal/engine/metrics.h"
#include "shoal/engine/model_state.h"
#include "shoal/io/batch_cursor.h"

namespace shoal {

// The batches that a job trains on.
class TrainingBatches {
 public:
  struct Facts {
    std::string summary;  // For the user: "5 rows in 2 files".
    std::string noun;     // What the files hold: "rows".
    std::uint64_t fingerprint = 0;
    Index order_version = 0;
    // What else a checkpoint keeps for `open_data`.
    std::map<std::string, std::int64_t> counters;
    std::map<std::string, double> sums;
    std::optional<Index> items;  // Of an event log.
  };

  virtual ~TrainingBatches() = default;

  virtual Facts facts() const = 0;
  // The spellings to save with the tables.
  virtual const ItemNames& item_names() const = 0;
  // Stands before the batch that `next` gives.
  virtual BatchCursor& cursor() = 0;

  // Collective. This rank's share of the next global batch. Valid until the second call after this one.
  virtual const Batch& next(Index step) = 0;
  // Collective. Its share of the first samples, unshuffled, in memory of its own.
  virtual const Batch& probe(Index step) = 0;

  // The same data from their start, in the batches of another context and job, which must outlive them.
  virtual std::unique_ptr<TrainingBatches> regrouped(Context& context, const Job& job) const = 0;

  // Collective. What reading has cost so far, for the user, or nothing.
  virtual std::string costs() { return {}; }
};

// Scores a model on one split of the data.
class Evaluator {
 public:
  virtual ~Evaluator() = default;

  // Collective. Every rank gets the same answer, and no training batch is touched.
  virtual Metrics evaluate() = 0;
};

// A part is null if the job has no data for it, or if the purpose does not need it.
struct JobData {
  std::unique_ptr<TrainingBatches> train;
  std::unique_ptr<Evaluator> validation;
  std::unique_ptr<Evaluator> test;
  std::vector<std::string> warnings;  // About what the files held.
};

enum class Purpose : std::uint8_t { train, evaluate, plan };

// Among a run's counters: `Facts::fingerprint`, `Facts::order_version`, and what decides its validation
// scores.
constexpr const char* kFingerprint = "data_fingerprint";
constexpr const char* kOrderVersion = "order_version";
constexpr const char* kValidationFingerprint = "validation_fingerprint";

// Collective. Reads and checks the job's files. `saved` is the state of the run that goes on or is evaluated,
// if there is one. The job and the model must outlive the result.
JobData open_data(Context& context, const Job& job, Scorer& model, Purpose purpose,
                  const std::optional<RunState>& saved = {});

}  // namespace shoal
