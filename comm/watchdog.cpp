#include "shoal/comm/watchdog.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <random>
#include <utility>

#include "shoal/comm/host_name.h"
#include "shoal/comm/rank_texts.h"

namespace shoal {
namespace {

constexpr Index kFewestTicks = 16;
constexpr double kLongestTick = 10;  // Seconds.
constexpr Index kTicksOfGrace = 8;

std::string describe(const Doing& doing) {
  return fmt::format("{}while {}{}", doing.call != nullptr ? fmt::format("in {} ", doing.call) : "",
                     doing.activity, doing.step > 0 ? fmt::format(" (step {})", doing.step) : "");
}

}  // namespace

Watchdog::Watchdog(Communicator& ranks, const std::filesystem::path& folder, double timeout)
    : rank_(ranks.rank()),
      hosts_(gather_texts(ranks, host_name())),
      roll_call_(folder, ranks.rank(), ranks.size()),
      timeout_(timeout),
      most_ticks_(std::max(kFewestTicks, static_cast<Index>(std::ceil(timeout / kLongestTick)))),
      stamp_(std::uint64_t{std::random_device()()} << 32U) {
  // A job that was ended this way has left its notes.
  if (rank_ == 0) {
    roll_call_.close();
  }
  watch_this_thread(true);
  const std::chrono::duration<double> tick(timeout / static_cast<double>(most_ticks_));
  counter_.emplace(tick, [this] { count(); });
  conferrer_.emplace(tick / 2, [this] { confer(); });
}

Watchdog::~Watchdog() {
  counter_.reset();
  conferrer_.reset();
  watch_this_thread(false);
  if (has_called_) {
    roll_call_.close();
  }
}

void Watchdog::count() {
  const Doing doing = what_the_watched_thread_does();
  if (doing.call == nullptr || doing.calls != counted_call_) {
    counted_call_ = doing.calls;
    waited_ticks_ = 0;
    return;
  }
  ++waited_ticks_;
  if (doing.waits_for_disk && waited_ticks_ >= most_ticks_) {
    end_job("the run's folder does not respond", true);
  }
  if (waited_ticks_ >= most_ticks_ + kTicksOfGrace && !has_verdict_) {
    end_job("the run's folder does not respond either", true);
  }
}

RankNote::State Watchdog::state_of(const Doing& doing) {
  const double before = std::exchange(cpu_seconds_, static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  // A rank whose disk stands still says so itself.
  if (doing.call != nullptr) {
    return doing.waits_for_disk ? RankNote::State::working : RankNote::State::waiting;
  }
  const double tick = timeout_ / static_cast<double>(most_ticks_);
  const bool is_busy = cpu_seconds_ - before > tick / 100;
  return doing.is_lengthy && is_busy ? RankNote::State::working : RankNote::State::stalled;
}

// From half of the timeout on, a rank that waits calls the roll, and every rank that lives answers.
void Watchdog::confer() {
  const Index waited = waited_ticks_;
  const bool calls = 2 * waited >= most_ticks_;
  if (calls) {
    roll_call_.open();
  } else if (has_called_) {
    roll_call_.close();
    earlier_notes_.reset();
  }
  has_called_ = calls;

  const Doing doing = what_the_watched_thread_does();
  const RankNote::State state = state_of(doing);
  if (roll_call_.is_open()) {
    roll_call_.answer({++stamp_, state, describe(doing)});
  }
  if (4 * waited >= 3 * most_ticks_ && !earlier_notes_) {
    earlier_notes_ = roll_call_.read();
  } else if (waited >= most_ticks_ && earlier_notes_) {
    if (const auto finding = find_the_missing(*earlier_notes_, roll_call_.read(), hosts_)) {
      const bool speaks = roll_call_.take_the_word();
      has_verdict_ = true;
      end_job(*finding, speaks);
    }
    // The roll call stays open, since others may be about to read it.
    earlier_notes_.reset();
    Index expected = waited;
    while (expected >= most_ticks_ && !waited_ticks_.compare_exchange_weak(expected, most_ticks_ / 2 + 1)) {
    }
  }
}

// MPI cannot be called from this thread. The launcher ends the other ranks.
void Watchdog::end_job(std::string_view finding, bool speaks) const {
  // The launcher has ended this rank by then, unless the speaker is behind a broken link.
  if (!speaks) {
    std::this_thread::sleep_for(std::chrono::seconds(4));
  }
  const std::string message =
      fmt::format("shoal: error: rank {} has waited for train.timeout = {} s {}; {}\n", rank_, timeout_,
                  describe(what_the_watched_thread_does()), finding);
  // The main thread may hold the stream's lock.
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
  _exit(1);
}

}  // namespace shoal
