#pragma once

#include "shoal/engine/context.h"
#include "shoal/engine/metrics.h"

namespace shoal {

// The least that a piece of work must do.
struct Work {
  double bytes = 0;
  double operations = 0;
};

struct BenchmarkResult {
  std::string name;
  std::string device;
  std::vector<double> milliseconds;
  Index peak_bytes = 0;
  double floor_ms = 0;
  Metrics details;     // Shown in JSON alone.
  std::string remark;  // Ends the text.

  std::string to_json() const;
  std::string to_text() const;
};

// All names if none is given. Refuses an unknown one.
std::vector<std::string> choose_benchmarks(const std::vector<std::string>& names);

// Collective. Fails if the tuned kernels disagree with the reference ones. `data` is for those that read.
BenchmarkResult run_benchmark(const std::string& name, Context& context, const std::string& data = {});

// Wall time from an idle device until it has finished `work`.
double time_ms(Device& device, const std::function<void()>& work);

// The larger of the bytes over the measured copy bandwidth and the operations over the measured GEMM rate.
double floor_ms(Device& device, DType type, const Work& work);

}  // namespace shoal
