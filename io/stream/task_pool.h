// Threads that read ahead. Unlike OpenMP's, they work while the calling thread does something else.
#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

class TaskGroup;

class TaskPool {
 public:
  static constexpr Index kUrgent = -1;  // The turn of short tasks that long ones give way to.

  explicit TaskPool(int threads);
  TaskPool(const TaskPool&) = delete;
  TaskPool& operator=(const TaskPool&) = delete;
  ~TaskPool();

  int threads() const { return static_cast<int>(threads_.size()); }

  // For a long task to call now and then: runs the urgent ones that wait.
  void give_way();

 private:
  friend class TaskGroup;

  struct Task {
    std::function<void()> work;
    TaskGroup* group = nullptr;
    Index number = 0;  // Within its group.
    const void* strand = nullptr;
  };

  using Queue = std::multimap<Index, Task>;

  void serve();
  void run(Queue::iterator next, std::unique_lock<std::mutex>& lock);
  void stop();
  Queue::iterator first_runnable();

  std::mutex mutex_;  // Guards the groups too.
  std::condition_variable wake_;
  Queue waiting_;
  std::vector<const void*> busy_strands_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

// Tasks that are waited for together. Declare it after what they use: it drops those that have not begun, and
// waits for the rest, when it is destroyed.
class TaskGroup {
 public:
  explicit TaskGroup(TaskPool& pool) : pool_(pool) {}
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;
  ~TaskGroup();

  // Tasks begin in the order of their `turn`, and then as they were added. Two with the same `strand` never
  // run at once.
  void add(std::function<void()> work, Index turn = 0, const void* strand = nullptr);

  // Throws what the earliest task that failed threw.
  void wait();
  bool ends_within(std::chrono::milliseconds patience);

 private:
  friend class TaskPool;

  void finish(Index number, std::exception_ptr error);

  TaskPool& pool_;
  std::condition_variable idle_;
  Index added_ = 0;
  Index unfinished_ = 0;
  std::exception_ptr error_;
  Index failed_number_ = 0;
};

}  // namespace shoal
