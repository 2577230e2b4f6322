// NCCL has no call that tells how it connects the ranks, but its log does.
#pragma once

#include <filesystem>
#include <istream>
#include <set>
#include <string>

namespace shoal {

struct NcclConnection {
  int from = 0;
  int to = 0;
  // "P2P", "SHM", or "NET/" and the network's name, with "/GDRDMA" if that reaches the GPU's memory itself.
  std::string transport;

  auto operator<=>(const NcclConnection&) const = default;
};

// The connections over which a log's process sends.
std::set<NcclConnection> parse_nccl_log(std::istream& log);

// Sends this process's log to a temporary file. It must be made before NCCL first starts.
class NcclLog {
 public:
  NcclLog();
  NcclLog(const NcclLog&) = delete;
  NcclLog& operator=(const NcclLog&) = delete;
  // Keeps the file if an error is on its way, which it may explain.
  ~NcclLog();

  const std::filesystem::path& file() const { return file_; }
  // So far. NCCL connects two ranks when they first have something to send.
  std::set<NcclConnection> connections() const;

 private:
  std::filesystem::path file_;
};

}  // namespace shoal
