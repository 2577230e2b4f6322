// What a rank's main thread is doing, kept where a watchdog can see it. On other threads this does nothing.
#pragma once

#include "shoal/framework/profiler.h"

namespace shoal {

// A piece of work, for as long as the object lives. Names are literals, and follow "while".
class Activity {
 public:
  // A lengthy one takes as long as its input is large, so others wait for a rank that is getting on with it.
  enum class Length : std::uint8_t { brief, lengthy };

  explicit Activity(const char* name, Length length = Length::brief);
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

 private:
  const char* outer_name_ = nullptr;
  bool outer_is_lengthy_ = false;
};

// A call that may not return unless other ranks, a GPU or a disk do their part. Names are literals, and
// follow "in".
class Waiting {
 public:
  // A wait for the disk starts anew with each `note_disk_progress`.
  enum class For : std::uint8_t { others, disk };

  explicit Waiting(const char* call, For what = For::others);
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting();

 private:
  Span span_;
  bool is_outermost_ = false;
};

struct Doing {
  const char* activity = nullptr;
  bool is_lengthy = false;
  const char* call = nullptr;  // Null unless it waits.
  Index calls = 0;             // So far, which tells one long wait from many short ones.
  Index step = 0;
  bool waits_for_disk = false;
};

void watch_this_thread(bool watched);
void note_step(Index step);
// These two are for any thread.
void note_disk_progress();
Doing what_the_watched_thread_does();

}  // namespace shoal
