#include "shoal/comm/nccl_log.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <optional>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

// Without the numbers of adapters, and the ways of mapping memory.
std::string transport_of(std::string_view route) {
  constexpr std::string_view kNetwork = "NET/";
  const bool is_network = route.starts_with(kNetwork);
  const std::string name(route.substr(0, route.find('/', is_network ? kNetwork.size() : 0)));
  return is_network && route.find("/GDRDMA") != std::string_view::npos ? name + "/GDRDMA" : name;
}

// Such as "node:7:9 [1] NCCL INFO Channel 03/0 : 3[1] -> 1[1] [send] via NET/IB/2/GDRDMA". A rank is followed
// by its GPU in brackets.
std::optional<NcclConnection> parse_line(const std::string& line) {
  constexpr std::string_view kVia = " via ";
  const std::size_t channel = line.find("NCCL INFO Channel ");
  const std::size_t via = line.find(kVia, channel);
  if (via == std::string::npos || line.find("[receive]", channel) != std::string::npos) {
    return std::nullopt;
  }
  NcclConnection connection{.transport = transport_of(std::string_view(line).substr(via + kVia.size()))};
  const int ranks_read = std::sscanf(&line[channel], "NCCL INFO Channel %*s : %9d[%*x] -> %9d[",
                                     &connection.from, &connection.to);
  return ranks_read == 2 ? std::optional(connection) : std::nullopt;
}

}  // namespace

std::set<NcclConnection> parse_nccl_log(std::istream& log) {
  std::set<NcclConnection> connections;
  for (std::string line; std::getline(log, line);) {
    if (const std::optional<NcclConnection> connection = parse_line(line)) {
      connections.insert(*connection);
    }
  }
  return connections;
}

NcclLog::NcclLog() {
  const char* folder = std::getenv("TMPDIR");
  std::string name = fmt::format("{}/shoal-nccl-XXXXXX", folder != nullptr && *folder != 0 ? folder : "/tmp");
  const int descriptor = mkstemp(name.data());
  ensure(descriptor >= 0, "{}: cannot make NCCL's log: {}; TMPDIR names another folder", name,
         std::strerror(errno));
  close(descriptor);
  file_ = name;
  setenv("NCCL_DEBUG", "INFO", 1);
  setenv("NCCL_DEBUG_SUBSYS", "INIT,ENV,BOOTSTRAP", 1);
  setenv("NCCL_DEBUG_FILE", name.c_str(), 1);
}

NcclLog::~NcclLog() {
  if (std::uncaught_exceptions() == 0) {
    std::error_code ignored;
    std::filesystem::remove(file_, ignored);
  }
}

std::set<NcclConnection> NcclLog::connections() const {
  // NCCL writes through a stream of its own, which some releases buffer.
  std::fflush(nullptr);
  std::ifstream log(file_);
  return parse_nccl_log(log);
}

}  // namespace shoal
