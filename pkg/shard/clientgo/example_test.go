package clientgo_test

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"

	"github.com/ringshard/ringshard/pkg/shard/clientgo"
)

// Run any number of copies with RINGSHARD_RING set to a ring of secrets, or with no ring.
func Example() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	s, err := clientgo.New(config, clientgo.Options{Lease: cache.NewObjectName("default", "copier")})
	if err != nil {
		log.Fatal(err)
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	c, err := shardedCopier(ctx, s)
	if err != nil {
		log.Fatal(err)
	}
	go c.run(ctx, c.sync)
	if err := s.Run(ctx); err != nil {
		log.Fatal(err)
	}
}

func shardedCopier(ctx context.Context, s *clientgo.Shard) (*copier, error) {
	clientset, err1 := kubernetes.NewForConfig(s.Config())
	queue, err2 := clientgo.Queue(s, &corev1.Secret{}, newQueue())
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactory(clientset, 0)
	c, err := newCopier(clientset, factory.Core().V1().Secrets().Informer(), factory.Core().V1().ConfigMaps().Informer(), queue)
	if err := errors.Join(err, s.Follow(factory)); err != nil {
		return nil, err
	}
	factory.Start(ctx.Done())
	return c, nil
}

// copier copies the annotations of each Secret of its type to a ConfigMap of the same name. From here
// on, nothing knows of sharding.
type copier struct {
	clientset  kubernetes.Interface
	secrets    corelisters.SecretLister
	configMaps corelisters.ConfigMapLister
	synced     []cache.InformerSynced
	queue      workqueue.TypedRateLimitingInterface[string]
}

const copied corev1.SecretType = "example.com/copied"

func newQueue() workqueue.TypedRateLimitingInterface[string] {
	return workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
}

func newCopier(
	clientset kubernetes.Interface, secrets, configMaps cache.SharedIndexInformer, queue workqueue.TypedRateLimitingInterface[string],
) (*copier, error) {
	enqueue := func(obj any) {
		if secret, ok := obj.(*corev1.Secret); ok && secret.Type != copied {
			return
		}
		if key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(obj); err == nil {
			queue.Add(key)
		}
	}
	_, err1 := secrets.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, obj any) { enqueue(obj) }, DeleteFunc: enqueue})
	_, err2 := configMaps.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: enqueue})
	return &copier{
		clientset: clientset, queue: queue, synced: []cache.InformerSynced{secrets.HasSynced, configMaps.HasSynced},
		secrets: corelisters.NewSecretLister(secrets.GetIndexer()), configMaps: corelisters.NewConfigMapLister(configMaps.GetIndexer()),
	}, errors.Join(err1, err2)
}

// run is one worker.
func (c *copier) run(ctx context.Context, sync func(ctx context.Context, key string) error) {
	if !cache.WaitForCacheSync(ctx.Done(), c.synced...) {
		return
	}
	for key, shutdown := c.queue.Get(); !shutdown; key, shutdown = c.queue.Get() {
		if err := sync(ctx, key); err != nil {
			c.queue.AddRateLimited(key)
		} else {
			c.queue.Forget(key)
		}
		c.queue.Done(key)
	}
}

func (c *copier) sync(ctx context.Context, key string) error {
	namespace, name, _ := cache.SplitMetaNamespaceKey(key)
	writer := c.clientset.CoreV1().ConfigMaps(namespace)
	secret, err := c.secrets.Secrets(namespace).Get(name)
	_, missing := c.configMaps.ConfigMaps(namespace).Get(name)
	if apierrors.IsNotFound(err) {
		if err := writer.Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	}
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: secret.Annotations}
	if missing != nil {
		_, err = writer.Create(ctx, configMap, metav1.CreateOptions{})
	} else {
		_, err = writer.Update(ctx, configMap, metav1.UpdateOptions{})
	}
	return err
}
