// Requests to example models, which are trained briefly on made-up data and exported.
#pragma once

#include "shoal/bench/benchmarks.h"
#include "shoal/bench/temporary_folder.h"
#include "shoal/engine/predictor.h"

namespace shoal {

enum class Served : std::uint8_t { dcn, hstu_ranking, hstu_retrieval };

class ServedExample {
 public:
  static constexpr Index kUsers = 256;
  static constexpr Index kEvents = 200;  // Of each.

  // On the calling rank alone.
  ServedExample(Device& device, Served which, const std::vector<std::string>& assignments = {});

  std::string path(std::string_view name) const { return fmt::format("{}/{}", folder_.path(), name); }
  std::string model() const { return path("model.h5"); }
  std::string data() const { return path("data"); }

  // These are of the data.
  static Predictor::Columns rows(Extent numbers);
  static Predictor::History history(Index user, Index events);
  static Predictor::Columns candidates(Extent events_of_user, Index user);

 private:
  std::unique_ptr<Communicator> alone_ = make_solo_communicator();
  TemporaryFolder folder_{*alone_};
};

// The latency of one request, from its cells to its results: 100 rows, 100 candidates after a history, or the
// best 100 items.
BenchmarkResult time_requests(Context& context, Served which);

}  // namespace shoal
