#include "shoal/bench/model_steps.h"

#include <cmath>

namespace shoal {
namespace {

struct FirstStep {
  explicit FirstStep(TimedJob& job) {
    job.take_steps(1);
    loss = job.loss();
    const Graph& graph = job.model().graph();
    gradients = download(graph.device(), graph.parameters().gradients(), graph.parameters().size());
  }

  double loss;
  std::vector<float> gradients;
};

void expect_agreement(const FirstStep& tuned, const FirstStep& reference, DType type) {
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < reference.gradients.size(); ++i) {
    difference += std::pow(tuned.gradients[i] - reference.gradients[i], 2);
    size += std::pow(reference.gradients[i], 2);
  }
  const double loss_error = std::abs(tuned.loss / reference.loss - 1);
  const double gradient_error = std::sqrt(difference / size);
  const double tolerance = type == DType::bf16 ? 5e-2 : 1e-3;
  ensure(loss_error < tolerance / 10 && gradient_error < tolerance,
         "the tuned kernels differ from the reference: by {:.2g} in the loss, and by {:.2g} in the gradients",
         loss_error, gradient_error);
}

}  // namespace

void TimedJob::take_steps(Index count) {
  for (const Index end = step_ + count; step_ < end;) {
    ++step_;
    const Batch& batch = ahead_ != nullptr ? *ahead_ : feed(step_);
    ahead_ = &feed(step_ + 1);
    model_.train_step(batch, ahead_);
  }
}

BenchmarkResult time_steps(Context& context, std::string_view job_text, const TimedJobFactory& make) {
  Device& device = context.device();
  std::unique_ptr<TimedJob> job = make(Options::from_text(job_text, "the benchmark's job"));
  job->fill_tables();
  const FirstStep first(*job);

  // A GPU is timed as it trains, with the host running ahead, and so over runs of steps.
  const bool runs_ahead = device.is_cuda() && context.ranks().size() == 1;
  const Index run = runs_ahead ? LossHistory::kSteps : 1;
  job->take_steps(6 * run);
  BenchmarkResult result;
  for (int repeat = 0; repeat < 31; ++repeat) {
    result.milliseconds.push_back(time_ms(device, [&] { job->take_steps(run); }) / static_cast<double>(run));
  }
  result.peak_bytes = device.peak_bytes();
  ensure(std::isfinite(job->loss()), "the loss is not finite");
  const DType type = job->model().graph().settings().compute_type;
  const Work work = job->work_of_a_step();
  job.reset();
  result.floor_ms = floor_ms(device, type, work);

  Options reference = Options::from_text(job_text, "the benchmark's job");
  reference.set("kernels=reference");
  reference.set("train.precision=fp32");
  expect_agreement(first, FirstStep(*make(reference)), type);
  return result;
}

}  // namespace shoal
