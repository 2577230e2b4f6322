#include "shoal/io/stream/task_pool.h"

#include <algorithm>
#include <utility>

#include "shoal/comm/cores.h"
#include "shoal/framework/error.h"

namespace shoal {

TaskPool::TaskPool(int threads) {
  try {
    for (int i = 0; i < threads; ++i) {
      threads_.emplace_back([this] { serve(); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads to read with ({}); lower data.threads", threads, error.what());
  }
}

TaskPool::~TaskPool() {
  stop();
}

void TaskPool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) {
    thread.join();
  }
}

TaskPool::Queue::iterator TaskPool::first_runnable() {
  return std::ranges::find_if(waiting_, [this](const auto& entry) {
    return entry.second.strand == nullptr || std::ranges::count(busy_strands_, entry.second.strand) == 0;
  });
}

void TaskPool::serve() {
  roam_claimed_cores();
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto next = first_runnable();
    if (next == waiting_.end()) {
      wake_.wait(lock);
    } else {
      run(next, lock);
    }
  }
}

void TaskPool::give_way() {
  std::unique_lock lock(mutex_);
  for (auto next = first_runnable(); next != waiting_.end() && next->first == kUrgent;
       next = first_runnable()) {
    run(next, lock);
  }
}

void TaskPool::run(Queue::iterator next, std::unique_lock<std::mutex>& lock) {
  Task task = std::move(waiting_.extract(next).mapped());
  if (task.strand != nullptr) {
    busy_strands_.push_back(task.strand);
  }
  // Each thread wakes the next, which spares the one that adds the tasks.
  const bool more_can_run = first_runnable() != waiting_.end();
  lock.unlock();
  if (more_can_run) {
    wake_.notify_one();
  }
  std::exception_ptr error;
  try {
    task.work();
  } catch (...) {
    error = std::current_exception();
  }
  task.work = nullptr;
  lock.lock();
  std::erase(busy_strands_, task.strand);
  task.group->finish(task.number, std::move(error));
}

TaskGroup::~TaskGroup() {
  std::unique_lock lock(pool_.mutex_);
  unfinished_ -= static_cast<Index>(
      std::erase_if(pool_.waiting_, [this](const auto& entry) { return entry.second.group == this; }));
  idle_.wait(lock, [this] { return unfinished_ == 0; });
}

void TaskGroup::add(std::function<void()> work, Index turn, const void* strand) {
  std::unique_lock lock(pool_.mutex_);
  const auto added = pool_.waiting_.emplace(turn, TaskPool::Task{std::move(work), this, added_++, strand});
  ++unfinished_;
  // For an earlier one that can run, a thread is on its way.
  const bool needs_a_thread = pool_.first_runnable() == added;
  lock.unlock();
  if (needs_a_thread) {
    pool_.wake_.notify_one();
  }
}

void TaskGroup::finish(Index number, std::exception_ptr error) {
  if (error && (!error_ || number < failed_number_)) {
    error_ = std::move(error);
    failed_number_ = number;
  }
  if (--unfinished_ == 0) {
    idle_.notify_all();
  }
}

void TaskGroup::wait() {
  std::unique_lock lock(pool_.mutex_);
  idle_.wait(lock, [this] { return unfinished_ == 0; });
  if (error_) {
    std::rethrow_exception(std::exchange(error_, nullptr));
  }
}

bool TaskGroup::ends_within(std::chrono::milliseconds patience) {
  std::unique_lock lock(pool_.mutex_);
  return idle_.wait_for(lock, patience, [this] { return unfinished_ == 0; });
}

}  // namespace shoal
