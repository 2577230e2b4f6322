// Times whole training steps of a job, and checks them against the reference kernels.
#pragma once

#include "shoal/bench/benchmarks.h"
#include "shoal/engine/model.h"

namespace shoal {

// A job in training on made-up data, fed as the trainer feeds it.
class TimedJob {
 public:
  TimedJob(Context& context, Options options)
      : context_(context), job_(std::move(options)), model_(context, job_) {}
  TimedJob(const TimedJob&) = delete;
  TimedJob& operator=(const TimedJob&) = delete;
  virtual ~TimedJob() = default;

  void take_steps(Index count);
  double loss() const { return model_.latest_losses(step_, 1).front(); }
  Model& model() { return model_; }

  // What the timed steps are to find in the tables. It must not change any result.
  virtual void fill_tables() {}
  // On this rank.
  virtual Work work_of_a_step() = 0;

 protected:
  // A full batch, valid until the second call after this one.
  virtual const Batch& feed(Index step) = 0;

  Context& context() const { return context_; }
  Job& job() { return job_; }

 private:
  Context& context_;
  Job job_;
  Model model_;
  const Batch* ahead_ = nullptr;
  Index step_ = 0;
};

using TimedJobFactory = std::function<std::unique_ptr<TimedJob>(Options)>;

BenchmarkResult time_steps(Context& context, std::string_view job_text, const TimedJobFactory& make);

}  // namespace shoal
