// Scores requests with an exported model, inside a server. It needs no MPI launch.
//
// This header is public: what compiles against it keeps working in later releases.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace shoal {

// Any number of threads may call one at a time. A bad model or request throws std::invalid_argument, which
// names the cause and leaves the predictor as it was; any other failure throws std::runtime_error.
class Predictor {
 public:
  // Which call a model answers.
  enum class Task : std::uint8_t { score_rows, score_candidates, retrieve, encode };

  struct Settings {
    bool use_gpu = false;         // The first that is visible. Requests then take turns.
    int threads_per_request = 1;  // On CPUs, as is the next.
    int most_requests = 0;        // At once; further ones wait. 0: as many as the cores allow.
    std::int64_t cache_rows = 0;  // Unless 0, a GPU holds only so many rows, and the tables stay on the host.
  };

  // Cells as a file would spell them, under the names or numbers of their columns. A column with one cell has
  // it in every row, and an empty cell is a missing one. Columns that the model does not read are ignored.
  using Columns = std::map<std::string, std::vector<std::string>>;

  struct History {
    std::string user;
    Columns events;  // "item", "time" and any of `inputs`, oldest first. Ties stay in this order.
    // Of the request, in seconds since 1970. By default that of the latest event.
    std::optional<std::int64_t> time;
  };

  struct Item {
    std::string id;
    float score = 0;
  };

  explicit Predictor(const std::filesystem::path& model);
  Predictor(const std::filesystem::path& model, const Settings& settings);
  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  Task task() const;
  // The columns that rows need, or that events need beside "item" and "time".
  const std::vector<std::string>& inputs() const;
  // The names of the numbers that each row, candidate or history gets. They come one row after another.
  const std::vector<std::string>& outputs() const;

  // For a model of rows.
  std::vector<float> score(const Columns& rows) const;
  // For one that ranks candidates, which need "item" and the inputs that are known ahead. The history is
  // encoded once for all of them.
  std::vector<float> score(const History& history, const Columns& candidates) const;
  // For one that retrieves from a history. The best come first.
  std::vector<Item> retrieve(const History& history, int count) const;
  // For one that was exported with a layer of such a job as its output, such as the query.
  std::vector<float> encode(const History& history) const;

 private:
  friend class BatchPredictions;
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace shoal
