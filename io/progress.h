#pragma once

#include <cstdio>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "shoal/framework/base.h"

namespace shoal {

// Shows step, loss, samples/s and time left: as one redrawn line with a bar, or as a plain line every two
// seconds. The first and the last update are always shown. A failure to print never stops the run.
class Progress {
 public:
  using Clock = std::function<double()>;  // Seconds since any fixed moment.
  static double steady_seconds();

  // This process is about to run the steps from `first_step` to `last_step`, both included.
  Progress(std::FILE* to, bool bar, Index first_step, Index last_step, Clock clock = steady_seconds);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // `step` has just ended. `samples_done` counts from this process's start.
  void update(Index step, double loss, Index samples_done);

  // Prints a line of its own, above the bar.
  void note(std::string_view line);

 private:
  struct Mark {
    double time = 0;
    Index step = 0;
    Index samples = 0;
  };

  void show();
  std::string bar_line() const;
  std::string facts(std::string_view separator) const;
  void print(std::string_view text) const;

  std::FILE* to_;
  bool bar_;
  Index last_step_;
  Clock clock_;

  Mark origin_;  // Speeds are averages from here to `current_`.
  Mark current_;
  double loss_ = 0;
  Index updates_ = 0;
  std::optional<Mark> shown_;
  std::string drawn_;  // The bar, if one is on the screen.
};

}  // namespace shoal
