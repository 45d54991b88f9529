<?php
// A page made with Twig. It stops now and then, logs what debug_backtrace says, and calls getppid for the recorder.

function stop() {
    $calls = [];
    $trace = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    foreach ($trace as $i => $callee) {
        $call = $trace[$i + 1] ?? ['function' => 'include'];
        $name = (isset($call['class']) ? $call['class'] . '::' : '') . preg_replace('/\{closure:.*/', '{closure}', $call['function']);
        $calls[] = (preg_match('/^(include|require|eval)(_once)?$/', $name) ? '{main}' : $name) . ':' . ($callee['line'] ?? 0);
    }
    file_put_contents($_SERVER['STOPS'], implode(';', array_reverse($calls)) . "\n", FILE_APPEND);
    posix_getppid();
}

// The first stack in an interpreter that the recorder has not met is native.
posix_getppid();
usleep(file_exists($_SERVER['STOPS']) ? 0 : 500000);

spl_autoload_register('stop');
require '/usr/share/php/Twig/autoload.php';

$templates = [
    'page' => '<h1>{% block title %}{% endblock %}</h1>{% block body %}{% endblock %}',
    'cart' => '{% extends "page" %}{% block title %}{{ user|trim|stop }}{% endblock %}{% block body %}'
        . '{% for item in items|sort((a, b) => a.price|stop <=> b.price) %}{{ item.name|e|stop }}{% endfor %}{% endblock %}',
];
$items = array_map(fn($i) => ['name' => "item $i", 'price' => $i * 7 % 5], range(1, 4));
$twig = new Twig\Environment(new Twig\Loader\ArrayLoader($templates));
function pass($value) { stop(); return $value; }
$twig->addFilter(new Twig\TwigFilter('stop', 'pass'));

if (function_exists('pcntl_signal')) {
    pcntl_async_signals(true);
    pcntl_signal(SIGUSR1, 'stop');
    $pest = proc_open(['sh', '-c', 'while kill -USR1 $0 2>/dev/null; do sleep 0.004; done', getmypid()], [], $pipes);
    while (getrusage()['ru_utime.tv_sec'] < 1) $twig->compileSource($twig->getLoader()->getSourceContext('cart'));
    proc_terminate($pest);
    proc_close($pest);
}
echo $twig->render('cart', ['user' => 'guest', 'items' => $items]);
