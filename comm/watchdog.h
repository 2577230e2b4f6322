#pragma once

#include <atomic>
#include <optional>

#include "shoal/comm/communicator.h"
#include "shoal/comm/roll_call.h"
#include "shoal/framework/activity.h"
#include "shoal/framework/ticker.h"

namespace shoal {

// Ends the process with status 1 once the thread that made it has spent `timeout` seconds in one `Waiting`,
// and says which rank is missing. It counts its own ticks, so a job that was suspended as a whole lives on.
class Watchdog {
 public:
  // Collective. All ranks must see `folder`, which exists only during a long wait.
  Watchdog(Communicator& ranks, const std::filesystem::path& folder, double timeout);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

 private:
  void count();
  void confer();
  RankNote::State state_of(const Doing& doing);
  [[noreturn]] void end_job(std::string_view finding, bool speaks) const;

  int rank_;
  std::vector<std::string> hosts_;
  RollCall roll_call_;
  double timeout_;
  Index most_ticks_;

  std::atomic<Index> waited_ticks_ = 0;
  std::atomic<bool> has_verdict_ = false;
  Index counted_call_ = -1;

  bool has_called_ = false;
  std::optional<RankNotes> earlier_notes_;
  std::uint64_t stamp_;
  double cpu_seconds_ = 0;

  // Only the second touches files, since they may be what hangs.
  std::optional<Ticker> counter_, conferrer_;
};

}  // namespace shoal
