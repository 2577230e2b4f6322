#include "shoal/framework/ticker.h"

#include <condition_variable>
#include <mutex>

namespace shoal {

Ticker::Ticker(std::chrono::duration<double> pause, std::function<void()> tick)
    : thread_([pause, tick = std::move(tick)](const std::stop_token& stop) {
        std::mutex mutex;
        std::condition_variable_any alarm;
        std::unique_lock lock(mutex);
        while (!alarm.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); })) {
          tick();
        }
      }) {}

}  // namespace shoal
