#include "shoal/io/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <chrono>
#include <cmath>

namespace shoal {
namespace {

constexpr double kSecondsBetweenRedraws = 0.1;
constexpr double kSecondsBetweenLines = 2;
constexpr Index kFewestCells = 5;
constexpr Index kMostCells = 40;

// Leaves the last column free, since some terminals wrap on reaching it. A pipe, as under mpirun, has no
// width.
Index usable_columns(std::FILE* stream) {
  winsize size{};
  const bool known = ::ioctl(::fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return (known ? size.ws_col : 80) - 1;
}

std::string format_rate(double rate) {
  if (rate >= 1e6) {
    return fmt::format("{:.2f}M", rate / 1e6);
  }
  if (rate >= 1e4) {
    return fmt::format("{:.1f}k", rate / 1e3);
  }
  return fmt::format("{:.{}f}", rate, rate < 100 ? 1 : 0);
}

std::string format_duration(double seconds) {
  constexpr double kDay = 24 * 3600;
  if (seconds >= 4 * kDay) {
    return fmt::format("{:.0f} days", seconds / kDay);
  }
  const auto whole = static_cast<Index>(std::ceil(seconds));
  if (whole >= 3600) {
    return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
  }
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

}  // namespace

double Progress::steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Progress::Progress(std::FILE* to, bool bar, Index first_step, Index last_step, Clock clock)
    : to_(to),
      bar_(bar),
      last_step_(last_step),
      clock_(std::move(clock)),
      origin_{clock_(), first_step - 1, 0} {}

Progress::~Progress() {
  if (shown_ && shown_->step != current_.step) {
    show();
  }
  if (!drawn_.empty()) {
    print("\n");
  }
}

void Progress::update(Index step, double loss, Index samples_done) {
  // The first step pays for warming up, so it is left out as soon as there is another.
  if (++updates_ == 2) {
    origin_ = current_;
  }
  current_ = {clock_(), step, samples_done};
  loss_ = loss;
  const double pause = bar_ ? kSecondsBetweenRedraws : kSecondsBetweenLines;
  if (!shown_ || step == last_step_ || current_.time - shown_->time >= pause) {
    show();
  }
}

void Progress::note(std::string_view line) {
  if (drawn_.empty()) {
    print(fmt::format("{}\n", line));
  } else {
    print(fmt::format("\r{:{}}\r{}\n{}", "", drawn_.size(), line, drawn_));
  }
}

void Progress::show() {
  shown_ = current_;
  if (!bar_) {
    print(facts(", ") + "\n");
    return;
  }
  // Spaces wipe out the end of a longer line: unlike an escape code, they work wherever the text ends up.
  const auto to_cover = std::min(drawn_.size(), static_cast<std::size_t>(usable_columns(to_)));
  drawn_ = bar_line();
  print(fmt::format("\r{:<{}}", drawn_, to_cover));
}

std::string Progress::bar_line() const {
  const std::string text = facts("  ");
  const Index columns = usable_columns(to_);
  const Index room = columns - count_of(text) - count_of(std::string_view("[] "));
  if (room < kFewestCells) {
    return facts(" ").substr(0, static_cast<std::size_t>(columns));
  }
  // In fives, so that the bar does not twitch whenever a number gains a digit.
  const Index cells = std::min(kMostCells, room - room % kFewestCells);
  const double done =
      static_cast<double>(current_.step) / static_cast<double>(std::max<Index>(last_step_, 1));
  const auto filled = static_cast<std::size_t>(std::clamp(done, 0.0, 1.0) * static_cast<double>(cells));
  return fmt::format("[{:-<{}}] {}", std::string(filled, '#'), cells, text);
}

std::string Progress::facts(std::string_view separator) const {
  const double seconds = current_.time - origin_.time;
  const auto steps = static_cast<double>(current_.step - origin_.step);
  std::string rate = "?";
  std::string left = "?";
  if (seconds > 0 && steps > 0) {
    const auto steps_left = static_cast<double>(std::max<Index>(last_step_ - current_.step, 0));
    rate = format_rate(static_cast<double>(current_.samples - origin_.samples) / seconds);
    left = format_duration(steps_left * seconds / steps);
  }
  return fmt::format("step {1}/{2}{0}loss {3:#.5g}{0}{4} samples/s{0}{5} left", separator, current_.step,
                     last_step_, loss_, rate, left);
}

// One write and a flush, so that mpirun passes the text on at once and in one piece.
void Progress::print(std::string_view text) const {
  std::fwrite(text.data(), 1, text.size(), to_);
  std::fflush(to_);
}

}  // namespace shoal
