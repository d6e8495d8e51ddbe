// Pools of objects that are costly to make, such as connections to a database.
#ifndef COGO_CXX_POOL_HPP
#define COGO_CXX_POOL_HPP

#include <cogo/cxx/local.hpp>
#include <cogo/pool.h>

namespace cogo
{

/// co_pool_config says what each setting means.
struct pool_settings {
    int max_resources = 1;
    int max_waiters = 0;
    std::chrono::nanoseconds idle_timeout{};
    std::chrono::nanoseconds check_after{};
};

namespace detail
{

/// Carries an exception across the C call in which a pool's function has thrown it.
inline const local<std::exception_ptr> thrown_in_pool;

} // namespace detail

/// Lends objects, and makes them as they are needed. Its destructor waits until every lease has
/// ended.
template <class T> class pool
{
  public:
    /// The use of one object. Its destructor gives the object back. If an exception is leaving, the
    /// object may be half-way through an exchange, so it is discarded instead. That holds for a
    /// parameter of a cogo::async too. Another library's coroutine must move it into a local.
    class lease
    {
      public:
        lease() noexcept = default;
        lease(lease &&other) noexcept
            : pool_(other.pool_), object_(std::exchange(other.object_, nullptr))
        {
        }

        lease &operator=(lease other) noexcept
        {
            std::swap(pool_, other.pool_);
            std::swap(object_, other.object_);
            return *this;
        }

        ~lease()
        {
            if (object_ && std::uncaught_exceptions() > exceptions_in_flight_)
                discard();
            release();
        }

        T &operator*() const noexcept
        {
            return *object_;
        }
        T *operator->() const noexcept
        {
            return object_;
        }
        explicit operator bool() const noexcept
        {
            return object_ != nullptr;
        }

        /// Gives the object back now.
        void release() noexcept
        {
            if (object_)
                co_pool_release(pool_, std::exchange(object_, nullptr));
        }

        /// Destroys an object that is broken, and makes room for a new one.
        void discard() noexcept
        {
            if (object_)
                co_pool_discard(pool_, std::exchange(object_, nullptr));
        }

      private:
        friend pool;

        lease(co_pool *owner, void *object) noexcept
            : pool_(owner), object_(static_cast<T *>(object))
        {
        }

        co_pool *pool_ = nullptr;
        T *object_ = nullptr;
        int exceptions_in_flight_ = std::uncaught_exceptions();
    };

    /// `create` returns a T or a result<T>. `check` says whether an object is fit to be used again,
    /// and one for which it throws is not. Both run in the acquirer, several at once, and may wait.
    pool(const pool_settings &settings, std::function<result<T>()> create,
         std::function<bool(T &)> check = nullptr)
        : functions_(new functions{std::move(create), std::move(check)})
    {
        co_pool_config config{};
        config.create = functions_->create ? create_object : nullptr;
        config.destroy = [](void *, void *object) { detail::destroy_value<T>(object); };
        config.check = functions_->check ? check_object : nullptr;
        config.context = functions_.get();
        config.max_resources = settings.max_resources;
        config.max_waiters = settings.max_waiters;
        config.idle_timeout = settings.idle_timeout.count();
        config.check_after = settings.check_after.count();
        co_pool *made = nullptr;
        if (int error = co_pool_new(&made, &config))
            detail::raise("cogo::pool", error);
        pool_.reset(made);
    }

    pool(const pool &) = delete;
    pool &operator=(const pool &) = delete;

    /// Fails as co_pool_acquire does, and rethrows what `create` throws.
    result<lease> acquire(deadline until = forever)
    {
        void *object = nullptr;
        int error = co_pool_acquire(pool_.get(), &object, until.native_handle());
        if (!error)
            return lease(pool_.get(), object);
        if (std::exception_ptr *thrown = detail::thrown_in_pool.get(); thrown && *thrown)
            std::rethrow_exception(std::exchange(*thrown, nullptr));
        return detail::failed(error);
    }

    /// Makes waiting and later acquires fail as closed(), and destroys the unused objects.
    void close() noexcept
    {
        co_pool_close(pool_.get());
    }

    co_pool_stats stats() const noexcept
    {
        co_pool_stats read{};
        co_pool_stats_read(pool_.get(), &read);
        return read;
    }

    co_pool *native_handle() const noexcept
    {
        return pool_.get();
    }

  private:
    struct functions {
        std::function<result<T>()> create;
        std::function<bool(T &)> check;
    };

    static int create_object(void *context, void **object)
    {
        int error = -ENOMEM;
        std::exception_ptr thrown = detail::attempt([&] {
            result<T> made = static_cast<functions *>(context)->create();
            if (made)
                *object = detail::make_block<T>(std::move(*made)).release();
            error = -made.error().value();
        });
        if (thrown) // if there is no memory to keep it in, the error says so
            detail::attempt([&] { *detail::thrown_in_pool = thrown; });
        return error;
    }

    static bool check_object(void *context, void *object)
    {
        bool fit = false;
        detail::attempt(
            [&] { fit = static_cast<functions *>(context)->check(*static_cast<T *>(object)); });
        return fit;
    }

    std::unique_ptr<functions> functions_;
    detail::handle<co_pool, co_pool_free> pool_;
};

} // namespace cogo

#endif
