#include "shoal/comm/communicator.h"

#include <algorithm>

#include "shoal/framework/error.h"

namespace shoal {

void barrier(Communicator& group) {
  std::int32_t token = 0;
  group.all_reduce(&token, 1, DType::i32, Reduction::sum);
}

void broadcast(Communicator& group, std::string& text, int root) {
  Index bytes = count_of(text);
  group.broadcast(&bytes, sizeof(bytes), root);
  text.resize(static_cast<std::size_t>(bytes));
  group.broadcast(text.data(), bytes, root);
}

void collectively(Communicator& group, const std::function<void()>& work) {
  enum class Outcome : std::uint8_t { done, bad_input, failure };
  Outcome mine = Outcome::done;
  std::string message;
  try {
    work();
  } catch (const InputError& error) {
    mine = Outcome::bad_input;
    message = error.what();
  } catch (const std::exception& error) {
    mine = Outcome::failure;
    message = error.what();
  }

  const std::vector<Outcome> outcomes = all_gather(group, mine);
  const auto first = std::find_if(outcomes.begin(), outcomes.end(),
                                  [](Outcome outcome) { return outcome != Outcome::done; });
  if (first == outcomes.end()) {
    return;
  }
  const auto culprit = static_cast<int>(first - outcomes.begin());
  broadcast(group, message, culprit);
  if (culprit != 0) {
    message = fmt::format("rank {}: {}", culprit, message);
  }
  if (*first == Outcome::bad_input) {
    throw InputError(message);
  }
  throw Error(message);
}

void on_first_rank(Communicator& group, const std::function<void()>& work) {
  collectively(group, [&] {
    if (group.rank() == 0) {
      work();
    }
  });
}

}  // namespace shoal
