#include "shoal/framework/activity.h"

#include <atomic>

namespace shoal {
namespace {

// One thread writes, and a reader that gets a mixture of two moments only looks again.
constexpr auto kUnordered = std::memory_order_relaxed;

struct Board {
  std::atomic<const char*> activity = "starting";
  std::atomic<bool> is_lengthy = true;
  std::atomic<const char*> call = nullptr;
  std::atomic<Index> calls = 0;
  std::atomic<Index> step = 0;
  std::atomic<bool> waits_for_disk = false;
  std::atomic<Index> disk_progress = 0;
};

Board board;
thread_local bool is_watched = false;

}  // namespace

Activity::Activity(const char* name, Length length) {
  if (is_watched) {
    outer_name_ = board.activity.exchange(name, kUnordered);
    outer_is_lengthy_ = board.is_lengthy.exchange(length == Length::lengthy, kUnordered);
  }
}

Activity::~Activity() {
  if (outer_name_ != nullptr) {
    board.activity.store(outer_name_, kUnordered);
    board.is_lengthy.store(outer_is_lengthy_, kUnordered);
  }
}

Waiting::Waiting(const char* call, For what)
    : span_(Span::Kind::wait, call), is_outermost_(is_watched && board.call.load(kUnordered) == nullptr) {
  if (is_outermost_) {
    board.calls.store(board.calls.load(kUnordered) + 1, kUnordered);
    board.waits_for_disk.store(what == For::disk, kUnordered);
    board.call.store(call, kUnordered);
  }
}

Waiting::~Waiting() {
  if (is_outermost_) {
    board.call.store(nullptr, kUnordered);
  }
}

void watch_this_thread(bool watched) {
  is_watched = watched;
}

void note_step(Index step) {
  board.step.store(step, kUnordered);
}

void note_disk_progress() {
  board.disk_progress.fetch_add(1, kUnordered);
}

Doing what_the_watched_thread_does() {
  const bool waits_for_disk = board.waits_for_disk.load(kUnordered);
  return {.activity = board.activity.load(kUnordered),
          .is_lengthy = board.is_lengthy.load(kUnordered),
          .call = board.call.load(kUnordered),
          .calls = board.calls.load(kUnordered) + (waits_for_disk ? board.disk_progress.load(kUnordered) : 0),
          .step = board.step.load(kUnordered),
          .waits_for_disk = waits_for_disk};
}

}  // namespace shoal
