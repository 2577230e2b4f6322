// The ranks and threads that read files together.
#pragma once

#include "shoal/comm/communicator.h"
#include "shoal/io/stream/data_cache.h"
#include "shoal/io/stream/task_pool.h"

namespace shoal {

// None of these changes what is read.
struct ReadSettings {
  int threads = 1;
  std::string cache;                   // Empty: the default folder.
  Index small_bytes = Index{8} << 20;  // Files that are no larger together need no cache.
  Index span_bytes = Index{1} << 20;   // How much text a task of the first pass takes.
};

class Readers {
 public:
  using Work = std::function<std::string(Index item)>;

  // Collective. `nodes` has a number for each rank, which the ranks of one machine share. Empty: all do.
  Readers(Communicator& ranks, ReadSettings settings, std::vector<Index> nodes = {});

  Communicator& ranks() const { return ranks_; }
  const std::vector<Index>& nodes() const { return nodes_; }
  const ReadSettings& settings() const { return settings_; }
  TaskPool& pool() const { return *pool_; }
  DataCache& cache() { return cache_; }
  // Of all ranks together.
  Index threads() const { return threads_; }

  // Collective. The ranks take the items in turn and work on their threads, and each gets all the results. If
  // any work throws, all ranks throw the error of the first such item.
  std::vector<std::string> share(Index items, const Work& work);
  // The same, where each rank names its own items. One that several take has the result of any of them.
  std::vector<std::string> share(Index items, const std::vector<Index>& mine, const Work& work);

  // Collective. Each rank's text, by rank.
  std::vector<std::string> gather(const std::string& mine) const;

  // As long as this lives and `share` is at work, the first rank prints a line every two seconds.
  class Progress {
   public:
    Progress(Readers& readers, std::function<std::string()> line);
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress() { readers_.progress_ = nullptr; }

   private:
    Readers& readers_;
  };

 private:
  void print_progress_if_due();

  Communicator& ranks_;
  std::vector<Index> nodes_;
  ReadSettings settings_;
  DataCache cache_;
  std::unique_ptr<TaskPool> pool_;
  Index threads_;
  std::function<std::string()> progress_;
  std::chrono::steady_clock::time_point last_shown_;
};

}  // namespace shoal
