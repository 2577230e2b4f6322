// Usage: retrieve MODEL USER [ITEM TIME]...
// Prints the best items to follow that history, with their scores.
#include <iostream>

#include "shoal/engine/predictor.h"

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  shoal::Predictor::History history;
  history.user = arguments.at(1);
  for (std::size_t place = 2; place < arguments.size(); place += 2) {
    history.events["item"].push_back(arguments.at(place));
    history.events["time"].push_back(arguments.at(place + 1));
  }
  for (const auto& [id, score] : shoal::Predictor(arguments.at(0)).retrieve(history, 3)) {
    std::cout << id << ' ' << score << '\n';
  }
}
