# Programs whose chains are known: ruby chains.rb CASE [SECONDS]
SECONDS = Float(ARGV[1] || 0.4)

def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def spin(turns)
  i = 0
  i += 1 while i < turns # the hot line
end

def repeatedly
  stop = now + SECONDS
  yield while now < stop
end

module Tools
  def sharpen = spin(50_000)
end

class Farm
  include Tools

  def self.open = new.plough

  def plough
    "furrow" =~ /row/
    sharpen
  end

  def harvest = [2, 1].sort_by { |field| weigh(field) }
  def weigh(field) = spin(50_000) || field
  def 耕す = spin(50_000)

  def recover
    Integer("x")
  rescue ArgumentError
    spin(200_000)
  end
end

def descend(depth) = depth.zero? ? spin(200_000) : descend(depth - 1)
def left = repeatedly { spin(50_000) }
def right = repeatedly { spin(50_000) }
def even = spin(20_000)
def odd = spin(20_000)

def methods_case = repeatedly { Farm.open }
def callback_case = repeatedly { Farm.new.harvest }
def unicode_case = repeatedly { Farm.new.耕す }
def exception_case = repeatedly { Farm.new.recover }
def deep_case = repeatedly { descend(699) }
def threads_case = [Thread.new { left }, Thread.new { right }].each(&:join)

def extension_case
  require "zlib"
  text = Random.new(1).bytes(200_000)
  repeatedly { Zlib::Deflate.deflate(text) }
end

def fiber_case
  fiber = Fiber.new { Fiber.yield(spin(100_000)) while true }
  repeatedly { fiber.resume }
end

def enumerator_case
  fields = Enumerator.new { |out| out << spin(100_000) while true }
  repeatedly { fields.next }
end

def ractor_case
  Warning[:experimental] = false
  ractor = Ractor.new { left }
  ractor.respond_to?(:value) ? ractor.value : ractor.take
end

def churn_case
  number = 0
  repeatedly do
    number += 1
    name = format("made%05d", number)
    Class.new { class_eval("def #{name} = #{number.odd? ? :odd : :even}", "#{name}.rb") }.new.send(name)
    GC.start(full_mark: false) if number % 8 == 0
  end
end

def stuck_case
  lock = Mutex.new
  lock.lock
  waiter = Thread.new { lock.synchronize {} }
  Thread.pass until waiter.stop?
  $stdin.read
end

send("#{ARGV[0]}_case")
