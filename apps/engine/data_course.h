#pragma once

#include "shoal/engine/job_data.h"

namespace shoal {

// Where a run stands in its data, and which data it has left behind. Does not communicate.
class DataCourse {
 public:
  enum class Data : std::uint8_t { same, next, earlier };

  DataCourse(const Job::Data& data, TrainingBatches::Facts facts) : data_(data), facts_(std::move(facts)) {}

  // Finds out what the job's data are to the checkpoint at `origin`. Unless the run `continues`, it refuses
  // all but the same.
  Data restore(const RunState& state, const std::string& origin, const std::vector<JobChange>& changes,
               bool continues);
  void save(RunState& state, bool is_finished) const;
  // Whether a run with the `later` state went on to the job's data at `step`, and to no others since.
  bool follows_directly(const RunState& later, Index step) const;

  const TrainingBatches::Facts& facts() const { return facts_; }
  // After the last step's batch.
  BatchCursor::Position& position() { return position_; }
  // What the user should know of new or earlier data.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void warn_of_old_files(const RunState& state, const std::string& origin);

  const Job::Data& data_;
  TrainingBatches::Facts facts_;
  BatchCursor::Position position_;
  std::map<Index, std::int64_t> left_behind_;  // Fingerprints, by the step at which the next data came.
  std::vector<std::string> notes_;
};

// What the earlier files of a run have shown of their dates and numbers.
Precedents precedents_in(const RunState& state);

}  // namespace shoal
